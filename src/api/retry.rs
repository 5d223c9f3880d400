//! Which failed attempts client-go repeats, and after how long.

use super::failure::{MAX_RETRY_AFTER, causes};
use http::{HeaderMap, Method, StatusCode, header::RETRY_AFTER};
use std::{error::Error, io, time::Duration};

pub const MAX_RETRIES: u32 = 10;
const AFTER_BROKEN_READ: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Never,
    After(Duration),
    /// The server has not looked at the request, so nothing has failed yet.
    Unprocessed,
}

impl Retry {
    pub fn of_response(code: StatusCode, headers: &HeaderMap) -> Self {
        let is_temporary = code == StatusCode::TOO_MANY_REQUESTS || code.is_server_error();
        match retry_after(headers) {
            Some(wait) if is_temporary => Self::After(wait),
            _ => Self::Never,
        }
    }

    pub fn of_error(method: &Method, error: &(dyn Error + 'static)) -> Self {
        if causes(error).any(is_unprocessed) {
            Self::Unprocessed
        } else if method == Method::GET && causes(error).any(is_broken_connection) {
            Self::After(AFTER_BROKEN_READ)
        } else {
            Self::Never
        }
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds: u64 = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(MAX_RETRY_AFTER))
}

/// h2 reports a graceful GOAWAY only to the streams above the last one that the server took.
/// hyper calls a request canceled if it never left.
fn is_unprocessed(error: &(dyn Error + 'static)) -> bool {
    if let Some(error) = error.downcast_ref::<h2::Error>() {
        return match error.reason() {
            Some(h2::Reason::NO_ERROR) => error.is_go_away() && error.is_remote(),
            Some(h2::Reason::REFUSED_STREAM) => true,
            _ => false,
        };
    }
    error.downcast_ref().is_some_and(hyper::Error::is_canceled)
}

fn is_broken_connection(error: &(dyn Error + 'static)) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    if let Some(error) = error.downcast_ref::<io::Error>() {
        return matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof);
    }
    error.downcast_ref().is_some_and(hyper::Error::is_incomplete_message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_429_or_5xx_that_says_when_is_repeated() {
        let after = |seconds: u64| Retry::After(Duration::from_secs(seconds));
        for (code, header, expected) in [
            (429, Some("2"), after(2)),
            (503, Some("0"), after(0)),
            (504, Some("86400"), after(300)),
            (429, None, Retry::Never),
            (500, Some("soon"), Retry::Never),
            (409, Some("1"), Retry::Never),
        ] {
            let headers: HeaderMap = header
                .iter()
                .map(|value| (RETRY_AFTER, value.parse().unwrap()))
                .collect();
            assert_eq!(
                Retry::of_response(code.try_into().unwrap(), &headers),
                expected,
                "{code} {header:?}"
            );
        }
    }

    #[test]
    fn a_write_is_repeated_only_if_the_server_did_not_take_it() {
        let reset = io::Error::from(io::ErrorKind::ConnectionReset);
        assert_eq!(Retry::of_error(&Method::GET, &reset), Retry::After(AFTER_BROKEN_READ));
        assert_eq!(Retry::of_error(&Method::POST, &reset), Retry::Never);
        assert_eq!(
            Retry::of_error(&Method::POST, &h2::Error::from(h2::Reason::REFUSED_STREAM)),
            Retry::Unprocessed
        );
        assert_eq!(
            Retry::of_error(&Method::POST, &h2::Error::from(h2::Reason::INTERNAL_ERROR)),
            Retry::Never
        );
    }
}
