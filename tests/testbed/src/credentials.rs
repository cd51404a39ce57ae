//! Secrets made afresh for each cluster.

use ring::rand::{SystemRandom, generate};
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};

/// The DER that comes before the point in a P-256 `SubjectPublicKeyInfo` (RFC 5480).
const P256_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

pub(crate) fn secret() -> String {
    let bytes = generate(&SystemRandom::new())
        .expect("random bytes")
        .expose();
    format!("{:032x}", u128::from_le_bytes(bytes))
}

/// The private and the public key for service accounts, without which the server does not start.
pub(crate) fn key_pair() -> (String, String) {
    let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
    let private = EcdsaKeyPair::generate_pkcs8(algorithm, &random).expect("a new key");
    let pair = EcdsaKeyPair::from_pkcs8(algorithm, private.as_ref(), &random).expect("a valid key");
    let public = [P256_PREFIX, pair.public_key().as_ref()].concat();
    (
        pem::encode(&pem::Pem::new("PRIVATE KEY", private.as_ref())),
        pem::encode(&pem::Pem::new("PUBLIC KEY", public)),
    )
}
