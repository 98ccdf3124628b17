import java.net.URI;

/** Get URL...: prints each page, trusting whatever the runtime is set up to trust. */
public class Get {
    public static void main(String[] arguments) throws Exception {
        for (var url : arguments) {
            try (var page = URI.create(url).toURL().openStream()) {
                page.transferTo(System.out);
            }
        }
    }
}
