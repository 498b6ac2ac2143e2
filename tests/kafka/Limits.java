import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses the topic settings that a managed service does. A topic's name says which service. */
public class Limits implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        String service = request.topic().split("-")[0];
        request.configs().forEach((name, value) -> {
            if (!allows(service, name, value)) {
                throw new PolicyViolationException(name + " may not be " + value);
            }
        });
    }

    private static boolean allows(String service, String name, String value) {
        boolean tooLarge = name.equals("max.message.bytes") && Long.parseLong(value) > 8388608;
        boolean segment = name.equals("segment.bytes");
        switch (service) {
            case "confluent": return !tooLarge && !(segment && Long.parseLong(value) < 52428800);
            case "msk": return !tooLarge && !segment;
            case "strict": return name.equals("cleanup.policy");
            default: return true;
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
