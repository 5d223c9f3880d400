//! Decides who may read the metrics. The API server is asked, and its answers are kept for a moment.

use super::client_certificates::ClientCertificates;
use crate::{
    api::{Caller, Reviewer},
    core::{engine::Failure, queue::RateLimit},
    telemetry::{lock, logs::Outage},
};
use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use ring::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use std::{
    collections::HashMap,
    hash::Hash,
    sync::Mutex,
    time::{Duration, Instant},
};

const CACHE_LIFETIME: Duration = Duration::from_secs(10);
const CACHE_SIZE: usize = 256;
/// Callers without any credentials can cause reviews, so those are limited.
const REVIEW_INTERVAL: Duration = Duration::from_millis(20);
const REVIEW_BURST: u32 = 100;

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

pub struct Guard {
    reviewer: Reviewer,
    certificates: ClientCertificates,
    open_paths: Vec<String>,
    /// By the token's digest, so that no token is kept.
    callers: Cache<Vec<u8>, Option<Caller>>,
    permissions: Cache<(Caller, String), bool>,
    limit: Mutex<RateLimit>,
}

impl Guard {
    /// A path that ends in `*` opens all that begin like it.
    pub fn new(reviewer: Reviewer, certificates: ClientCertificates, open_paths: Vec<String>) -> Self {
        Self {
            reviewer,
            certificates,
            open_paths,
            callers: Cache::new("tokenreviews"),
            permissions: Cache::new("subjectaccessreviews"),
            limit: Mutex::new(RateLimit::new(REVIEW_INTERVAL, REVIEW_BURST)),
        }
    }

    pub async fn check(&self, path: &str, chain: &[CertificateDer<'_>], headers: &HeaderMap) -> Result<(), Denial> {
        let opens = |open: &String| {
            open.strip_suffix('*')
                .map_or(open == path, |prefix| path.starts_with(prefix))
        };
        if self.open_paths.iter().any(opens) {
            return Ok(());
        }
        let (certified, token) = (
            self.certificates.identify(chain, headers, &self.reviewer).await,
            bearer_token(headers),
        );
        let caller = match (&certified, token) {
            (Ok(Some(caller)), _) => caller.clone(),
            (_, Some(token)) => {
                let fingerprint = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
                let caller = self
                    .callers
                    .get(fingerprint, &self.limit, self.reviewer.identify(token))
                    .await?;
                caller.ok_or_else(|| Denial::new(StatusCode::UNAUTHORIZED, "Unauthorized"))?
            }
            (_, None) => Caller {
                name: "system:anonymous".into(),
                groups: vec!["system:unauthenticated".into()],
                ..Caller::default()
            },
        };
        if self
            .permissions
            .get(
                (caller.clone(), path.into()),
                &self.limit,
                self.reviewer.may_get(&caller, path),
            )
            .await?
        {
            return Ok(());
        }
        if let (Err(cause), None) = (certified, token) {
            return Err(Denial::new(
                StatusCode::UNAUTHORIZED,
                format!("the client certificate is refused: {cause}"),
            ));
        }
        Err(Denial::new(
            StatusCode::FORBIDDEN,
            format!("forbidden: User {:?} cannot get path {path:?}", caller.name),
        ))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

struct Cache<K, V> {
    answers: Mutex<HashMap<K, (V, Instant)>>,
    outage: Outage,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    fn new(resource: &'static str) -> Self {
        Self {
            answers: Mutex::default(),
            outage: Outage::new(resource),
        }
    }

    async fn get(
        &self,
        key: K,
        limit: &Mutex<RateLimit>,
        review: impl Future<Output = Result<V, Failure>>,
    ) -> Result<V, Denial> {
        let now = Instant::now();
        if let Some((answer, _)) = lock(&self.answers).get(&key).filter(|(_, expiry)| now < *expiry) {
            return Ok(answer.clone());
        }
        if !lock(limit).admit(now) {
            return Err(Denial::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many callers are being reviewed",
            ));
        }
        let answer = review.await.map_err(|failure| {
            self.outage.report(&failure.message);
            Denial::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "access is refused, as the API server could not review it",
            )
        })?;
        self.outage.end();
        let mut answers = lock(&self.answers);
        answers.retain(|_, (_, expiry)| now < *expiry);
        if answers.len() < CACHE_SIZE {
            answers.insert(key, (answer.clone(), now + CACHE_LIFETIME));
        }
        Ok(answer)
    }
}
