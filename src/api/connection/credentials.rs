//! A bearer token in a file that is rotated under us.

use anyhow::{Context, Result, anyhow};
use http::HeaderValue;
use kube::client::AuthError;
use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

const REREAD_PERIOD: Duration = Duration::from_secs(60);

/// kube's own reader fails on a file that ends with a newline, which client-go accepts.
pub struct TokenFile {
    path: PathBuf,
    header: HeaderValue,
    read_at: Instant,
}

impl TokenFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let describe = || format!("token file {}", path.display());
        let token = std::fs::read_to_string(&path).with_context(describe)?;
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim())).with_context(describe)?;
        header.set_sensitive(true);
        Ok(Self { path, header, read_at: Instant::now() })
    }

    pub fn header(&mut self) -> HeaderValue {
        if self.read_at.elapsed() >= REREAD_PERIOD {
            // While the file cannot be read, the old token is the best there is.
            self.header = Self::open(self.path.clone()).map_or_else(|_| self.header.clone(), |fresh| fresh.header);
            self.read_at = Instant::now();
        }
        self.header.clone()
    }
}

/// kube's messages about a credential plugin quote its output, which is the credential.
pub fn without_secrets(error: &AuthError) -> anyhow::Error {
    match error {
        AuthError::AuthExecRun { out, .. } => anyhow!("the credential plugin failed ({})", out.status),
        AuthError::AuthExecParse(_) => anyhow!("the credential plugin did not print an ExecCredential"),
        AuthError::AuthExec(_) | AuthError::ParseTokenKey(_) => anyhow!("the credential plugin gave no token"),
        other => anyhow!("{other}"),
    }
}
