//! Certificates of the kinds that clusters really have, and an API server that knows them.

use crate::rig::*;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, SigningKey,
};
use std::{process::Command, sync::LazyLock};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub fn subject(name: &str, group: &str) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.distinguished_name.push(DnType::OrganizationName, group);
    parameters
}

pub fn expired(mut parameters: CertificateParams) -> CertificateParams {
    parameters.not_after = rcgen::date_time_ymd(2001, 1, 1);
    parameters
}

impl Authority {
    /// All have the same name, so that only the signature tells them apart.
    pub fn new() -> Self {
        let mut parameters = subject("authority", "tests");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key, in one PEM text.
    pub fn issue(&self, parameters: CertificateParams) -> String {
        let key = KeyPair::generate().unwrap();
        parameters.signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }

    /// X.509 version 1 has neither the version field nor extensions. Recent tools refuse to make it.
    pub fn issue_version_1(&self, parameters: CertificateParams) -> String {
        let split = |der: &[u8]| yasna::parse_der(der, |all| all.collect_sequence_of(|item| item.read_der())).unwrap();
        let join = |items: &[Vec<u8>]| {
            yasna::construct_der(|all| {
                all.write_sequence(|all| items.iter().for_each(|item| all.next().write_der(item)))
            })
        };
        let key = KeyPair::generate().unwrap();
        let parts = split(parameters.signed_by(&key, &self.0).unwrap().der());
        let fields = join(&split(&parts[0])[1..7]);
        let signature = self.0.key().sign(&fields).unwrap();
        let signature = yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
        let encoded = BASE64_STANDARD.encode(join(&[fields, parts[1].clone(), signature]));
        let lines = Vec::from_iter(encoded.as_bytes().chunks(64).map(String::from_utf8_lossy)).join("\n");
        format!(
            "-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n{}",
            key.serialize_pem()
        )
    }
}

/// A certificate for `name` and its key. It is self-signed, and so an authority, unless `flags` name an issuer.
pub fn openssl(name: &str, curve: &str, flags: &[&str]) -> String {
    let request = format!(
        "req -x509 -nodes -keyout - -subj /CN={name} -addext subjectAltName=DNS:{name} \
         -newkey ec -pkeyopt ec_paramgen_curve:{curve}"
    );
    let run = Run::of(Command::new(program("openssl")).args(request.split(' ')).args(flags));
    assert_eq!(run.code, 0, "{}", run.stderr);
    run.stdout
}

pub struct PkiPlane {
    site: Site,
    pub clients: Authority,
    pub front_proxies: Authority,
    pub servers: Authority,
    /// Has the certificate and key that are served under each server name, in a file of that name.
    pub files: Scratch,
}

pub static PKI: LazyLock<PkiPlane> = LazyLock::new(|| {
    let (clients, front_proxies, servers, files) =
        (Authority::new(), Authority::new(), Authority::new(), Scratch::new());
    let server = |name: &str| CertificateParams::new([name.into()]).unwrap();
    let mut for_clients = server("for-clients.test");
    for_clients.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    let p521 = files.write("p521.test", openssl("p521.test", "P-521", &[]));
    let under_p521 = ["-CA", &p521, "-CAkey", &p521, "-addext", "basicConstraints=CA:FALSE"];
    let served = [
        ("issued.test", servers.issue(server("issued.test"))),
        ("misnamed.test", servers.issue(server("issued.test"))),
        ("expired.test", servers.issue(expired(server("expired.test")))),
        ("for-clients.test", servers.issue(for_clients)),
        ("self-signed.test", openssl("self-signed.test", "P-256", &[])),
        ("p521.test", std::fs::read_to_string(&p521).unwrap()),
        ("under-p521.test", openssl("under-p521.test", "P-256", &under_p521)),
    ];
    let mut flags =
        Vec::from_iter(served.map(|(name, pem)| format!("--tls-sni-cert-key={0},{0}:{name}", files.write(name, pem))));
    flags.extend([
        format!("--client-ca-file={}", files.write("clients", clients.pem())),
        format!(
            "--requestheader-client-ca-file={}",
            files.write("front-proxies", front_proxies.pem())
        ),
        "--requestheader-allowed-names=front-proxy".into(),
        "--requestheader-username-headers=X-Who".into(),
        "--requestheader-group-headers=X-Teams".into(),
    ]);
    let site = Site::alone_with(&Vec::from_iter(flags.iter().map(String::as_str)));
    PkiPlane {
        site,
        clients,
        front_proxies,
        servers,
        files,
    }
});

impl PkiPlane {
    /// Tests share this plane, so their controllers need `--namespace`.
    pub fn site(&self) -> Site {
        self.site.neighbour()
    }
}
