//! Decides who may read the metrics. The API server is asked, and its answers are kept for a moment.

use super::{
    client_certificates::ClientCertificates,
    review_limits::{Requester, ReviewLimits},
};
use crate::{
    api::{Caller, Reviewer},
    core::engine::Failure,
    telemetry::{lock, logs::Outage},
};
use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use ring::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use std::{
    collections::HashMap,
    hash::Hash,
    net::IpAddr,
    sync::Mutex,
    time::{Duration, Instant},
};

const ANSWER_LIFETIME: Duration = Duration::from_secs(10);
const MAX_ANSWERS: usize = 256;

/// What the connection tells about a caller.
pub struct Peer {
    pub address: IpAddr,
    /// The certificates that the caller showed, the leaf first. Nothing has checked who issued them.
    pub chain: Vec<CertificateDer<'static>>,
}

pub struct Denial {
    pub code: StatusCode,
    pub message: String,
}

impl Denial {
    fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }
}

/// The SHA-256 of a token, which is kept in place of the token.
type TokenDigest = Vec<u8>;

pub struct Guard {
    reviewer: Reviewer,
    certificates: ClientCertificates,
    open_paths: Vec<String>,
    valid_tokens: Answers<TokenDigest, Caller>,
    /// These are kept apart, so that junk cannot push a valid token out.
    invalid_tokens: Answers<TokenDigest, ()>,
    permissions: Answers<(Caller, String), bool>,
    limits: Mutex<ReviewLimits>,
    token_outage: Outage,
    access_outage: Outage,
}

impl Guard {
    /// An open path that ends in `*` opens all that begin like it.
    pub fn new(reviewer: Reviewer, certificates: ClientCertificates, open_paths: Vec<String>) -> Self {
        Self {
            reviewer,
            certificates,
            open_paths,
            valid_tokens: Answers::new(),
            invalid_tokens: Answers::new(),
            permissions: Answers::new(),
            limits: Mutex::new(ReviewLimits::new()),
            token_outage: Outage::new("tokenreviews"),
            access_outage: Outage::new("subjectaccessreviews"),
        }
    }

    /// A trusted certificate identifies the caller. Without one, the token does, and without that the caller is anonymous.
    pub async fn check(&self, path: &str, peer: &Peer, headers: &HeaderMap) -> Result<(), Denial> {
        if self.is_open(path) {
            return Ok(());
        }
        let by_certificate = self.certificates.identify(&peer.chain, headers, &self.reviewer).await;
        let token = bearer_token(headers);
        let caller = if let Ok(Some(caller)) = &by_certificate {
            caller.clone()
        } else if let Some(token) = token {
            self.identify(token, peer.address).await?
        } else {
            Caller::anonymous()
        };
        if self.may_get(&caller, path).await? {
            return Ok(());
        }
        if token.is_none()
            && let Err(cause) = by_certificate
        {
            let message = format!("the client certificate is refused: {cause}");
            return Err(Denial::new(StatusCode::UNAUTHORIZED, message));
        }
        let message = format!("forbidden: User {:?} cannot get path {path:?}", caller.name);
        Err(Denial::new(StatusCode::FORBIDDEN, message))
    }

    fn is_open(&self, path: &str) -> bool {
        self.open_paths.iter().any(|open| match open.strip_suffix('*') {
            Some(prefix) => path.starts_with(prefix),
            None => open == path,
        })
    }

    async fn identify(&self, token: &str, address: IpAddr) -> Result<Caller, Denial> {
        let unauthorized = || Denial::new(StatusCode::UNAUTHORIZED, "Unauthorized");
        let key: TokenDigest = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        if let Some(caller) = self.valid_tokens.fresh(&key) {
            return Ok(caller);
        }
        if self.invalid_tokens.fresh(&key).is_some() {
            return Err(unauthorized());
        }
        // An entry that is there but not fresh has expired: the token was valid at its last review.
        if self.valid_tokens.contains(&key) {
            self.admit_review(Requester::Known)?;
        } else {
            self.admit_review(Requester::Stranger(address))?;
        }
        match answer_of(self.reviewer.identify(token).await, &self.token_outage)? {
            Some(caller) => {
                self.valid_tokens.insert(key, caller.clone());
                Ok(caller)
            }
            None => {
                self.valid_tokens.remove(&key);
                self.invalid_tokens.insert(key, ());
                Err(unauthorized())
            }
        }
    }

    async fn may_get(&self, caller: &Caller, path: &str) -> Result<bool, Denial> {
        let key = (caller.clone(), path.to_string());
        if let Some(allowed) = self.permissions.fresh(&key) {
            return Ok(allowed);
        }
        // Anonymous callers count as known too. They are one identity, so they share one cached answer for each path.
        self.admit_review(Requester::Known)?;
        let allowed = answer_of(self.reviewer.may_get(caller, path).await, &self.access_outage)?;
        self.permissions.insert(key, allowed);
        Ok(allowed)
    }

    fn admit_review(&self, requester: Requester) -> Result<(), Denial> {
        if lock(&self.limits).admit(requester, Instant::now()) {
            return Ok(());
        }
        Err(Denial::new(
            StatusCode::TOO_MANY_REQUESTS,
            "too many callers are being reviewed",
        ))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// A review that fails is logged, and the caller is told nothing of the cause.
fn answer_of<T>(review: Result<T, Failure>, outage: &Outage) -> Result<T, Denial> {
    match review {
        Ok(answer) => {
            outage.end();
            Ok(answer)
        }
        Err(failure) => {
            outage.report(&failure.message);
            let message = "access is refused, as the API server could not review it";
            Err(Denial::new(StatusCode::INTERNAL_SERVER_ERROR, message))
        }
    }
}

/// The API server's latest answers, each with the time at which it came.
struct Answers<K, V>(Mutex<HashMap<K, (V, Instant)>>);

impl<K: Hash + Eq + Clone, V: Clone> Answers<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    /// Returns the answer if it is young enough to be used without asking again.
    fn fresh(&self, key: &K) -> Option<V> {
        let (answer, given) = lock(&self.0).get(key)?.clone();
        (given.elapsed() < ANSWER_LIFETIME).then_some(answer)
    }

    fn contains(&self, key: &K) -> bool {
        lock(&self.0).contains_key(key)
    }

    /// When there are too many answers, the oldest goes.
    fn insert(&self, key: K, answer: V) {
        let mut answers = lock(&self.0);
        answers.insert(key, (answer, Instant::now()));
        if answers.len() > MAX_ANSWERS
            && let Some((oldest, _)) = answers.iter().min_by_key(|(_, (_, given))| *given)
        {
            let oldest = oldest.clone();
            answers.remove(&oldest);
        }
    }

    fn remove(&self, key: &K) {
        lock(&self.0).remove(key);
    }
}
