// Usage: java Decapsulate.java PRIVATE_KEY_DER CIPHERTEXT SHARED_SECRET_OUTPUT

import java.security.KeyFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import javax.crypto.KEM;

void main(String[] arguments) throws Exception {
    var keySpec = new PKCS8EncodedKeySpec(Files.readAllBytes(Path.of(arguments[0])));
    var privateKey = KeyFactory.getInstance("ML-KEM").generatePrivate(keySpec);
    var ciphertext = Files.readAllBytes(Path.of(arguments[1]));
    var sharedSecret = KEM.getInstance("ML-KEM").newDecapsulator(privateKey).decapsulate(ciphertext);
    Files.write(Path.of(arguments[2]), sharedSecret.getEncoded());
}
