"""The whole filter in plain numpy, slow and literal, to be read beside docs/method.md.

It shares no code and no constant with the product, and each method is named after its section of
that page. It covers what `ResidualFilter` does, at full rank. The only thing that it borrows is the
hashed search for likely twins, whose nominations it is told.
"""

import numpy as np

BLOCK, WARM_UP, MIN_MOVES, K_MARGIN, THRESHOLD = 32, 128, 30, 0.001, 6.0
MEDIAN_SQUARE = 0.4549  # of a standard normal


def lower_median(values):
    return np.sort(values)[(len(values) - 1) // 2]


def bar_spread(squares):
    """The median square, with three typical values among them, and at least 1."""
    return max(1, lower_median(np.r_[squares, [MEDIAN_SQUARE] * 3]) / MEDIAN_SQUARE)


def ridge_fit(vectors, weights, row, ridge):
    """The factors, and each symbol's leverage."""
    inverse = np.linalg.inv(vectors.T * weights @ vectors + np.diag(ridge))
    leverage = weights * np.einsum("ij,jk,ik->i", vectors, inverse, vectors)
    return inverse @ vectors.T @ (weights * row), leverage


class Level:
    """A multiplier of variance that all symbols share."""

    def __init__(self, memory):
        self.value, self.evidence, self.memory = 1.0, 0.0, memory

    def learn(self, squares):
        if len(squares):
            gained = min(len(squares) / 20, 1)
            self.evidence = min(self.evidence + gained, self.memory)
            change = (squares.mean() - 1) * gained / (self.evidence + 1)
            self.value = max(self.value * (1 + change), 0.01)


class Link:
    """Sums over two symbols' returns, taken between the rows in which both traded."""

    def __init__(self, partner, follows=False):
        self.partner, self.follows, self.evidence, self.rows = partner, follows, 0.0, np.inf
        self.pending, self.products = np.zeros((2, 2)), np.zeros((2, 2, 2))  # by kind and side

    def strength(self, kind):
        (own, shared), (_, partners) = self.products[kind]
        return abs(shared) / np.sqrt(own * partners) if own * partners > 0 else 0.0


class Reference:
    def __init__(self, n, half_life, loud_row, k_max, named=()):
        self.n, self.half_life, self.loud_row, self.k_max = n, half_life, loud_row, k_max
        self.named = np.isin(np.arange(n), named)
        self.now = self.last_busy = self.row = self.number = self.k = 0
        self.last_bar, self.last_row = np.full((2, n), -np.inf)
        self.owed, self.owed_market, self.variance, self.trades_scored = np.zeros((4, n))
        self.loudness, self.regime = np.ones((3, n)), np.ones(2)
        self.time_level, self.gap_levels = Level(20), [Level(1200) for _ in range(12)]
        self.block, self.span, self.awake = np.zeros((3, BLOCK, n))
        self.rows, self.squares, self.damped_rows, self.damped_squares = np.zeros((4, n))
        self.trades, self.missed, self.strain = np.zeros((3, n))
        self.moves, self.links = [[] for _ in range(n)], {}
        self.member, self.shaping = np.zeros((2, n), bool)
        self.scale, self.volatility, self.own_share, self.freedom = np.ones((4, n))
        self.root, self.vectors, self.eigenvalues = np.zeros((0, n)), np.zeros((n, 0)), np.zeros(0)
        self.total_weight = self.noise = 0.0
        self.errors, self.scored_symbols = np.zeros(1), 0

    # One bar.

    def update(self, returns, nominations):
        """Gives systematic, market, zscore and whether each cell is news."""
        self.now += 1
        traded, steps = ~np.isnan(returns), self.now - self.last_busy
        gap = np.where(np.isinf(self.last_bar), steps, self.now - self.last_bar)
        weights = traded * self.shaping * np.minimum(1, steps / gap)
        row = np.where(traded & self.member, returns - self.owed, 0) / self.scale

        classes = np.minimum(np.log2(gap).astype(int), 11)
        width = gap * np.array([self.gap_levels[each].value for each in classes])
        own = np.where(traded & self.member, self.variance * self.time_level.value, np.nan)
        calm, judged_by = own * width, own * np.maximum(width, self.gap_levels[0].value)

        factors, news, learned = self.news(row, weights, judged_by / self.scale**2)
        loadings = self.scale[:, None] * self.vectors[:, : self.k]
        common = loadings @ factors
        self.owed += common
        self.owed_market += loadings[:, :1] @ factors[:1]
        residual = returns - self.owed
        zscore, wider = self.zscores(residual, calm, (weights > 0) & ~news)
        shown = np.where(traded & self.member & (self.number > 0), 1, np.nan)
        results = shown * self.owed, shown * self.owed_market, shown * zscore, news & (shown == 1)

        if traded.any():
            self.learn_spreads((residual * learned) ** 2 / calm, wider, classes)
            self.add_row(common, np.nan_to_num(residual * learned), traded * gap, steps)
            self.owed[traded] = self.owed_market[traded] = 0
            self.last_bar[traded], self.last_row[traded] = self.now, self.row
            self.last_busy, self.row = self.now, self.row + 1
            if self.row % BLOCK == 0:
                self.refit(nominations)
        return results

    def missing_trades(self, row, weights, k):
        """The ridge is there only in so far as the row is incomplete."""
        missing = 1 - weights.sum() / max(self.shaping.sum(), 1)
        ridge = self.noise / self.eigenvalues[:k]
        return ridge_fit(self.vectors[:, :k], weights, row, missing * ridge)

    def news(self, row, weights, variance):
        """Gives the factors, the cells set aside, and the share of each that is learned."""
        vectors, ridge = self.vectors[:, : self.k], self.noise / self.eigenvalues[: self.k]
        news, lowered = np.zeros(self.n, bool), np.maximum(self.freedom, 0.5)
        while True:
            fitted = weights * ~news
            factors, _ = self.missing_trades(row, fitted, self.k)
            size, limit = (row - vectors @ factors) ** 2 / variance, THRESHOLD**2
            if not (size > limit * lowered)[~news].any():
                break
            limit *= min(bar_spread(x[fitted > 0]) for x in (size, row**2 / variance))
            suspects, before = (size > limit * lowered) & ~news, news.sum()
            while (left := suspects & ~news & (weights > 0)).any():
                shrunk, leverage = ridge_fit(vectors, weights * ~news, row, ridge)
                apart = (row - vectors @ shrunk) ** 2 / ((1 - leverage) * variance)
                if apart[left].max() <= limit:
                    break
                news[np.where(left, apart, 0).argmax()] = True
            if news.sum() == before:
                news |= suspects & ~self.shaping
                break
        return factors, news, np.where(news, np.sqrt(limit / np.maximum(size, limit)), 1)

    def zscores(self, residual, calm, fitted):
        is_new = self.time_level.evidence < 3
        wider = bar_spread((residual**2 / calm)[fitted]) if is_new else 1
        loudness = 0.25 + 0.25 * self.loudness.sum(axis=0)
        return residual / np.sqrt(calm * loudness * wider), wider

    def learn_spreads(self, squares, wider, classes):
        scored = ~np.isnan(squares)
        self.time_level.learn(squares[scored & self.shaping])
        for each, level in enumerate(self.gap_levels):
            level.learn(squares[scored & self.shaping & (classes == each)])
        squares = squares[scored] / wider
        self.trades_scored[scored] = np.minimum(self.trades_scored[scored] + 1, 300)
        self.variance[scored] *= 1 + (squares - 1) / (self.trades_scored[scored] + 10)
        self.variance = np.maximum(self.variance, 1e-6 * self.member * self.volatility**2)
        paces = 1 - 0.5 ** (1 / np.array([[2], [10], [60]]))
        self.loudness[:, scored] += paces * (squares - self.loudness[:, scored])

    def add_row(self, common, own, gap, steps):
        silence = self.row - self.last_row
        awake = (gap > 0) | (silence <= 32)
        slept = np.isfinite(silence) & (silence > 32)
        own = own * np.sqrt(32 / np.where(slept, silence, 32))
        at = self.row % BLOCK
        self.block[at] = (awake * common + own) / np.sqrt(steps)
        self.span[at], self.awake[at] = gap / steps, awake

    # One refit.

    def refit(self, nominations):
        decay = 0.5 ** (BLOCK / self.half_life)
        recency = 0.5 ** (np.arange(BLOCK)[::-1] / self.half_life)
        self.screen_newcomers()
        weights = recency * self.loud_rows()
        self.count(decay, recency, weights)
        self.errors = decay**2 * self.errors + self.total_weight**2 * self.held_out(weights)
        self.total_weight = decay * self.total_weight + weights.sum()

        silent, renewed = self.row - self.last_row > 4000, np.zeros(self.n, bool)
        restart = self.member & (silent | (self.strain >= 14))
        self.covariance(np.sqrt(weights)[:, None] * self.block, decay, restart, renewed)
        for _ in range(3):
            if not (changed := self.twins()):
                break
            renewed[changed] = True
            self.covariance(self.block[:0], 1, np.zeros(self.n, bool), renewed)

        self.start_spreads(renewed | (self.number == 0))
        self.number += self.row >= WARM_UP
        self.owed[~self.member] = self.owed_market[~self.member] = 0
        if self.vectors.shape[1]:
            self.follow_regime()
        for i, partner in nominations.items():
            self.links.setdefault(i, Link(partner))
        self.compare_links(weights)

    def screen_newcomers(self):
        for i in np.flatnonzero(~self.member):
            returns, spans = self.block[:, i], np.maximum(self.span[:, i], 1)
            fresh = list((returns**2 / spans)[np.abs(returns) > 1e-12])
            recent = self.moves[i][-32:] + fresh
            self.moves[i] += fresh
            if len(self.moves[i]) < 5:
                self.block[:, i] = self.awake[:, i] = 0
            else:
                most = 10 * np.sqrt(lower_median(recent) / MEDIAN_SQUARE * spans)
                self.block[:, i] = returns.clip(-most, most)

    def loud_rows(self):
        """Gives each row's damping, and follows each symbol's strain."""
        squares = (self.block * self.member / self.volatility) ** 2
        energy, count = squares @ self.shaping, self.awake @ self.shaping
        for t in range(BLOCK):
            others = (energy[t] - squares[t] * self.shaping + 3) / (count[t] - 1 + 3)
            size = squares[t] / (np.maximum(others, 1) * np.maximum(self.span[t], 1))
            counts = (self.span[t] > 0) & (self.strain < 14)
            self.strain += counts * (np.minimum(size, 25) - self.strain) / 16
        loud = energy > self.loud_row * count
        return np.divide(self.loud_row * count, energy, where=loud, out=np.ones(BLOCK))

    def count(self, decay, recency, weights):
        self.rows = decay * self.rows + recency @ self.awake
        self.squares = decay * self.squares + recency @ self.block**2
        self.damped_rows = decay * self.damped_rows + weights @ self.awake
        self.damped_squares = decay * self.damped_squares + weights @ self.block**2
        traded = self.span > 0
        self.trades = decay * self.trades + recency @ (traded & (np.abs(self.block) > 1e-12))
        for row in traded:
            most_traded = 2 * (row & self.shaping).sum() > self.shaping.sum()
            self.missed = np.where(row, 0, self.missed + most_traded)

    @property
    def dormant(self):
        return self.missed * self.trades > 10 * self.rows

    def held_out(self, row_weights):
        """For each k, the squared error of every traded symbol, predicted from the others."""
        errors = np.zeros(self.vectors.shape[1] + 1)
        for returns, span, weight in zip(self.block, self.span, row_weights, strict=True):
            row, weights = returns / self.scale, (span > 0) * self.shaping / np.maximum(span, 1)
            for k in range(len(errors)):
                factors, leverage = self.missing_trades(row, weights, k)
                apart = (row - self.vectors[:, :k] @ factors) / (1 - leverage)
                errors[k] += weight * weights @ apart**2
        return np.minimum(errors, 2 * errors[0])

    def covariance(self, new_rows, decay, restart, renewed):
        """Keeps a root of it: `root.T @ root` is the weighted sum of squares of returns."""
        usual_share = self.own_share[self.shaping].mean() if self.shaping.any() else 1
        self.own_share[~self.member | restart | renewed] = usual_share
        for sums in (self.rows, self.squares, self.damped_rows, self.damped_squares):
            sums[restart] = 0
        self.trades[restart] = self.strain[restart] = 0
        self.moves = [[] if gone else x for x, gone in zip(self.moves, restart, strict=True)]

        seen = self.rows > 0
        following = self.named | [i in self.links and self.links[i].follows for i in range(self.n)]
        self.member = seen & (np.array(list(map(len, self.moves))) >= MIN_MOVES)
        self.shaping = self.member & ~following & ~self.dormant
        self.volatility = np.sqrt(np.where(seen, self.squares, 1) / np.where(seen, self.rows, 1))
        self.scale = self.volatility * np.sqrt(self.own_share)

        stack = np.vstack([np.sqrt(decay) * self.root, new_rows]) * ~restart
        mixes, roots, _ = np.linalg.svd((stack / self.scale)[:, ~following], full_matrices=False)
        rank = min((seen & ~following).sum(), (roots**2 > 1e-13 * roots[0] ** 2).sum())
        self.root = mixes[:, :rank].T @ stack
        ceiling = min(self.k_max, self.shaping.sum() // 2)
        # A short history is made up for, and the shapers' loadings are made orthonormal again.
        own_rows = np.where(self.member, self.damped_rows, np.inf)
        loadings = (self.root[:ceiling] / self.scale).T
        lives = np.where(seen, self.damped_rows / self.total_weight, 1)
        overlap = np.minimum.outer(lives, lives) * ~following
        shares = (loadings / roots[:ceiling]) ** 2 / lives[:, None]
        self.excess = (shares * (overlap @ shares))[~following].sum(axis=0)
        loadings *= (self.member / lives)[:, None] / np.sqrt(self.excess)
        _, triangle = np.linalg.qr(loadings[self.shaping])
        self.vectors = loadings @ np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])
        self.eigenvalues = triangle.diagonal() ** 2 / self.total_weight
        self.scaled_variance = self.damped_squares / own_rows / self.scale**2
        self.choose_k(ceiling)
        self.follow_own_shares()

    def choose_k(self, ceiling):
        if self.shaping.sum() >= 1.2 * self.scored_symbols:
            self.errors, self.scored_symbols = np.zeros(1), self.shaping.sum()
        self.scored_symbols = min(self.scored_symbols, self.shaping.sum())
        self.errors = self.errors.take(np.arange(ceiling + 1), mode="clip")
        self.curve = 1 - self.errors / self.errors[0] if self.errors[0] else 0 * self.errors
        best, self.k = self.curve.argmax(), min(self.k, ceiling)
        if self.curve[best] - self.curve[self.k] > K_MARGIN * (0.1 if best > self.k else 1):
            self.k = best

    def left_by(self, k, excess=1):
        """The variance that k components leave of each symbol, and 1 − its leverage."""
        squares, variance = self.vectors[:, :k] ** 2, self.scaled_variance
        left = np.maximum(variance - squares @ (self.eigenvalues * excess)[:k], 0.01 * variance)
        return left, 1 - self.shaping * squares.sum(axis=1)

    def follow_own_shares(self):
        self.left, self.freedom = self.left_by(self.k)
        depth = min(max(self.k, self.shaping.sum() // 12), self.vectors.shape[1])
        left, freedom = self.left_by(depth)
        self.noise = left @ self.shaping / max(self.shaping.sum() - depth, 1)
        own = self.left_by(depth, self.excess)[0] / np.maximum(freedom, 0.05) ** 1.25
        share = (own[self.member] / self.scaled_variance[self.member]).clip(0.1, 1)
        self.own_share[self.member] += 0.2 * (share - self.own_share[self.member])

    def start_spreads(self, renewed):
        for table in ([self.time_level], self.gap_levels):  # their means go into the variances
            if learned := [level for level in table if level.evidence]:
                mean = np.average([x.value for x in learned], weights=[x.evidence for x in learned])
                self.variance *= mean
                for level in learned:
                    level.value /= mean
        fresh = renewed | (self.variance == 0) | ~self.member
        estimate = np.maximum(self.own_share * self.scaled_variance, self.left) * self.scale**2
        self.variance[fresh] = estimate[fresh]
        self.trades_scored[fresh], self.loudness[:, fresh] = 0, 1

    def follow_regime(self):
        first = self.eigenvalues[0]
        rest = self.scaled_variance @ self.shaping - first
        for row, awake in zip(self.block / self.scale * self.shaping, self.awake, strict=True):
            if share := awake[self.shaping].mean():
                market = (row @ self.vectors[:, 0] / share) ** 2
                now = np.array([market / first, max(row @ row / share - market, 0) / rest])
                self.regime += (1 - 0.5 ** (1 / 12)) * (now - self.regime)

    # Twins.

    def compare_links(self, weights):
        factors = self.block / self.scale * self.shaping @ self.vectors
        loadings = self.scale[:, None] * self.vectors
        kinds = np.array([self.block - factors[:, :k] @ loadings[:, :k].T for k in (1, self.k)])
        for i, link in self.links.items():
            link.products *= 0.5 ** (BLOCK / 256)
            link.evidence *= 0.5 ** (BLOCK / 256)
            for t in range(BLOCK):
                link.pending += kinds[:, t, [i, link.partner]]
                link.rows += 1
                if self.span[t, i] and self.span[t, link.partner]:
                    products = link.pending[:, :, None] * link.pending[:, None]
                    link.products += weights[t] / link.rows * products
                    link.evidence += np.isfinite(link.rows)  # the first sums span different times
                    link.pending, link.rows = np.zeros((2, 2)), 0

    def twins(self):
        """Gives the symbols that have begun or ceased to follow, and their new leaders."""
        pairs, freed = [], []
        for i, link in sorted(self.links.items()):
            alike = min(link.strength(0), 1 - 1e-9)
            lead = (np.arctanh(alike) - np.arctanh(0.93)) * np.sqrt(link.evidence)
            known, gone = link.evidence >= 48, not self.member[[i, link.partner]].all()
            faded = known and lead < 0 and link.strength(1) < 0.3
            deserted = self.dormant[link.partner] and not self.dormant[i]
            if gone or (faded or deserted if link.follows else lead < -1):
                freed += [i] * self.links.pop(i).follows
            elif known and lead > 1 and not link.follows:
                pairs.append((i, link.partner))
        self.root[max(self.k, 1) :, freed] = 0
        appointed = self.appoint(pairs + list(self.owning_pairs()))
        if owned := sum(self.freedom[list(pair)].min() <= 2 / 3 for pair in appointed):
            self.errors, self.k = 0 * self.errors, max(self.k - owned, min(self.k, 1))
        return freed + [symbol for pair in appointed for symbol in pair]

    def owning_pairs(self):
        gamma = self.vectors[:, : self.k] @ self.vectors[:, : self.k].T * self.shaping
        ties = np.abs(gamma - np.diag(gamma.diagonal())) / np.sqrt(
            np.outer(self.freedom, self.freedom)
        )
        shared = self.vectors[:, 1:] * self.eigenvalues[1:] @ self.vectors[:, 1:].T
        for i in np.flatnonzero(self.shaping & (self.freedom <= 2 / 3)):
            third, nearest = np.argsort(ties[i])[-2:]
            alike = abs(shared[i, nearest]) / np.sqrt(self.left_by(1)[0][[i, nearest]].prod())
            alike *= self.damped_rows[[i, nearest]].max() / self.total_weight
            high = 1 - self.freedom[i] > 2.5 * self.k / self.shaping.sum()
            alone = ties[i, third] < 0.25 and (high or ties[i, nearest] > 2 * ties[i, third])
            if (alone or ties[i, nearest] >= 0.85) and alike >= 0.4:
                yield i, nearest

    def leaders_of(self, i):
        link = self.links.get(i)
        return [link.partner, *self.leaders_of(link.partner)] if link and link.follows else []

    def appoint(self, pairs):
        appointed, shapers = [], self.shaping.sum()
        for one, other in pairs:
            if self.leaders_of(one):
                continue
            if one in self.leaders_of(other):
                self.links.pop(one, None)
                continue
            leads = not self.leaders_of(other) and self.leads(one, other)
            leader, follower = (one, other) if leads else (other, one)
            if shapers > 4 or not self.shaping[follower]:
                shapers -= self.shaping[follower]
                self.links[follower] = Link(leader, follows=True)
                if leader in self.links and self.links[leader].partner == follower:
                    del self.links[leader]
                appointed.append((follower, leader))
        return appointed

    def leads(self, one, other):
        if self.shaping[one] != self.shaping[other]:
            return self.shaping[one]
        if self.trades[[one, other]].max() > 1.1 * self.trades[[one, other]].min():
            return self.trades[one] > self.trades[other]
        return (self.volatility[one], one) < (self.volatility[other], other)

    # The fitted model.

    def forecast(self):
        """The covariance of the members' next row, just after a refit."""
        n, k, shaping = self.n, self.k, self.shaping
        loudness = (self.volatility / self.scale) ** 2 @ shaping / (self.scaled_variance @ shaping)
        market, rest = 0.2 * loudness + 0.8 * self.regime
        own, slopes = rest * self.left * self.scale**2, np.zeros((n, n))
        for i, variance in [(i, own[x.partner]) for i, x in self.links.items() if x.follows]:
            (squares, shared), (_, leaders) = self.links[i].products[1]
            if shared:
                slopes[i, self.links[i].partner] = shared / leaders
                own[i] = (squares - shared**2 / leaders) / leaders * variance
        vectors = self.vectors[:, :k] * shaping[:, None]
        ties = np.eye(n) - vectors @ vectors.T
        spreads = np.sqrt(own / ties.diagonal())
        passed_on = np.linalg.inv(np.eye(n) - slopes)
        residuals = passed_on @ (ties * np.outer(spreads, spreads)) @ passed_on.T
        loadings = self.scale[:, None] * self.vectors[:, :k]
        variances = self.eigenvalues[:k] * np.where(np.arange(k), rest, market)
        return (loadings * variances @ loadings.T + residuals)[np.ix_(self.member, self.member)]
