"""The method's tuning constants, each with its reason. docs/method.md shows where each is used.

What users may change is in `settings/`. Tolerances for rounding stay beside the code they guard.
"""

from ipca_stream.core.durations import DAY, HOUR, MINUTE

# News

# Every median over a bar takes in this many ordinary values, so a lone tick cannot set the spread.
TYPICAL_VALUES = 3
# A symbol's leverage h hides part of its news, so its squared residual is suspect at 1 − h of the
# limit. It is never less than this share, or ordinary moves would be set aside.
LEAST_NEWS_SHARE = 0.5

# Twins

# Two symbols are twins if, with the market out, they correlate this well. Daily utilities reach
# 0.87, and are a sector.
TWIN_CORRELATION = 0.93
# They are also twins if the two own a component. That takes a leverage of this much in one of them,
# which is what a member of an even sector of three has.
HIGH_LEVERAGE = 1 / 3
# The component is a sector, and stays, if the factors tie a third symbol's residual to it this
# closely, unless the pair's own tie reaches the second figure. In a sector of three, ties are 0.5.
THIRD_TIE, PAIR_TIE = 0.25, 0.85
# With many factors for few symbols, every leverage is high. So the pair's tie must be this many
# times the third's, or the symbol's leverage this many times the mean.
TIE_LEAD, LEVERAGE_LEAD = 2.0, 2.5
# Twins part when their residuals correlate less than this. Two that own a component must reach the
# second figure with the market out, so that chance makes no twins when k is large.
FADED_LINK, LEAST_LINK = 0.3, 0.4
# A link is judged once it has this many returns, and forgets with this half-life in rows.
LINK_EVIDENCE, LINK_HALF_LIFE = 48.0, 256.0
# A pair is worth measuring when at most this share of its recent returns differ in sign. Twins
# at the limit differ in 12%, and strangers in half.
SIGN_MISMATCH = 0.22
# Of two twins, one leads if it trades this many times as often. Otherwise the calmer one does,
# which is the stock rather than its leveraged fund.
BUSIER = 1.1
# With this few symbols shaping the factors, the market itself looks like a pair.
FEWEST_SHAPERS = 4

# Silent symbols

# For this many rows a silent symbol is learned as its systematic return. Any longer, and a delisted
# one would seem to follow the factors perfectly.
AWAKE_ROWS = 32.0
# A symbol that has missed this many of its usual trades, while most others traded, shapes no factor
# until it is back. So a delisted symbol leaves the hedges.
MISSED_TRADES = 10.0
# After this many silent rows, what the model knows of a symbol is stale, and it starts again.
LONGEST_SILENCE = 4000.0

# Newcomers

# A symbol's first moves are not learned, as a median of fewer cannot tell a bad print.
FIRST_MOVES = 5
# Until it joins, it is judged by the median of this many of its latest moves.
REMEMBERED_MOVES = 32
# That median is rough, and of whole returns, so only moves of this many spreads are clipped.
NEWCOMER_LIMIT = 10.0
# Strain is a symbol's running mean square, against its own past and the other symbols. It remembers
# this many rows, takes at most the cap from one, and past the limit the symbol starts again. So
# that takes 13 wild rows, which no bad print gives, and about four times the usual volatility.
STRAIN_ROWS, STRAIN_CAP, STRAIN_LIMIT = 16.0, 25.0, 14.0

# Scales

# A symbol's own share of its variance counts as at least this, or twins would outweigh the market.
LEAST_OWN_SHARE = 0.1
# The factors are taken to leave at least this share, as a short history can make them seem to leave
# none.
LEAST_RESIDUAL_SHARE = 0.01
# The own share moves this far a refit. A smaller scale raises a symbol's leverage, which raises its
# scale again, so full steps would oscillate.
OWN_SHARE_PACE = 0.2
# The own variance is divided by (1 − leverage) to this power. 1 is factor analysis, in which a
# symbol can run away with a component, and 2 is the leave-one-out error, which hides pairs. The
# held-out R² of real markets is highest in between.
LEVERAGE_POWER = 1.25
# Own shares look at one component for this many symbols, if that is more than k. Otherwise a sector
# that is not yet a factor would get large scales, and never become one.
SYMBOLS_A_COMPONENT = 12

# The covariance

# Unless `rank` is set, this many components are tracked beyond k. A weak new factor needs a place
# among them while its evidence builds up.
SPARE_COMPONENTS = 16
# New rows this many times stronger than the weakest component bring a new one in, which takes the
# full eigendecomposition. Below that, the components only turn, and a cheaper step follows them.
NEW_COMPONENT = 3.0
# A component keeps its id while its loadings have this cosine with those of the refit before. Two
# that mix evenly keep 0.71, and four 0.5.
SAME_FACTOR = 0.5
# The first component is turned over, as a new factor, if this share of its weight points down.
UPSIDE_DOWN = 0.75
# A factor's label names this many of its strongest symbols on each side.
LABEL_SYMBOLS = 3

# The regime of volatility, which `covariance()` follows, has this half-life in rows.
REGIME_HALF_LIFE = 12.0
# It gets this weight against the long run, to which volatility returns.
REGIME_WEIGHT = 0.8
# It is measured against the usual level at that time of day. A row shows the market's variance only
# roughly, so that level is smoothed over this many slots each way. The rest's level is not.
SEASON_WIDTHS = (15, 1)
# A row counts for at most this many times its level, or one crash would mark a minute for weeks.
SEASON_CAP = 12.0

# The choice of k

# k rises for this share of `k_margin`, since a factor left in costs more than noise taken out.
RISING_SHARE = 0.1
# A block's error counts for at most this many times that of k = 0, or one symbol with a leverage
# near 1 could rule out a k for months.
WORST_ERROR = 2.0
# The scores start again when the universe grows by this factor, as more symbols show more factors.
RESTART_GROWTH = 1.2
# Past this many traded symbols a row, a block has evidence to spare, and only an even sample of its
# rows is scored.
SCORED_CELLS = 300
# One row in this many is always scored, since each row shows the factors only once.
LONGEST_STRIDE = 4

# Z-scores

# A symbol's own variance remembers about this many rows: within a day of minutes.
VARIANCE_MEMORY = 300.0
# Its first estimate, from the model, is worth this many trades.
VARIANCE_PRIOR = 10.0
# A symbol that has been loud will stay so for a while. Its variance is multiplied by the steady
# share plus running means of its squared scores, with these half-lives in trades and these weights.
STEADY_SHARE = 0.25
LOUDNESS_HALF_LIVES, LOUDNESS_WEIGHTS = (2.0, 10.0, 60.0), (0.25, 0.25, 0.25)
# The day is cut into slots of this length, each with a level of volatility.
SLOT = MINUTE
SLOTS = DAY // SLOT
# Gaps have a level for each doubling: 1, 2–3, 4–7, … bars.
GAP_CLASSES = 12
# They remember this many full rows, as they change less than anything else here.
GAP_MEMORY = 1200.0
# The symbols of one bar are loud or quiet together, so more than this many add no evidence on a
# level. A bar with this many is a full bar.
FULL_BAR = 20.0
# A level remembers this many full bars, and starts at 1 with the weight of the prior.
LEVEL_MEMORY, LEVEL_PRIOR = 20.0, 1.0
# Until a level has this many full rows of evidence, a bar's own median may widen it.
THIN_EVIDENCE = 3.0
# A slot in which prices stood still must not make the next day's z-scores infinite.
LEAST_LEVEL = 0.01

# Sessions

# Up to this many weekdays with no daily bar are holidays. More are missing data.
LONGEST_HOLIDAY = 3

# However long bars are, a break lasts at least this many, so that a lull is none.
FEWEST_QUIET_BARS = 5
# A symbol that stands still this long has had a night of its own.
NIGHT = 6 * HOUR
# A symbol that has not moved for this long no longer counts towards closing the market, or a
# universe whose symbols were all replaced would never open again.
VOTE_LAPSES = 5 * DAY
# A symbol moves regularly once it has made the fewest moves, and of those remembered, this share
# came with no break's length before them. Thinly traded symbols then cannot close the market.
FEWEST_MOVES, MOVES_REMEMBERED, REGULAR_SHARE = 8, 16, 0.75
# A symbol retires only after missing this many bars, so monthly data or a closure retires nobody.
FEWEST_SILENT_BARS = 20
