//! Fetches a trust root from a TUF repository, which proves what it serves.

use std::io::Read;
use std::time::Duration;

use sigstore_tuf::transport::FetchFuture;
use sigstore_tuf::{Error, Repository, Updater};
use ureq::Agent;
use ureq::tls::RootCerts;

use super::SignatureError;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the `trusted_root.json` of `mirror`, whose keys must descend from `first_root`.
pub fn fetch(mirror: &str, first_root: &[u8]) -> Result<String, SignatureError> {
    let client = crate::base::http::client(RootCerts::PlatformVerifier, TIMEOUT);
    let repository = Mirror {
        url: mirror.to_owned(),
        agent: client.build().into(),
    };
    let update = async {
        let now = jiff::Timestamp::now();
        let mut updater = Updater::new(repository, first_root)?;
        updater.refresh(now).await?;
        updater.get_target("trusted_root.json", now).await
    };
    match futures::executor::block_on(update) {
        Ok(root) => Ok(String::from_utf8_lossy(&root).into_owned()),
        Err(error) => Err(SignatureError::Unknown(format!(
            "the trust root cannot be read from the policy's TUF mirror: {error}"
        ))),
    }
}

struct Mirror {
    url: String,
    agent: Agent,
}

impl Mirror {
    /// Fetches a file, or `None` if there is none. Some stores say so with 403.
    fn get(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        let mut response = match self.agent.get(format!("{}/{path}", self.url)).call() {
            Err(ureq::Error::StatusCode(403 | 404)) => return Ok(None),
            outcome => outcome.map_err(|error| Error::transport(error.to_string()))?,
        };
        let mut body = Vec::new();
        let reader = response.body_mut().as_reader();
        let read = reader.take(limit.saturating_add(1)).read_to_end(&mut body);
        read.map_err(|error| Error::transport(error.to_string()))?;
        if body.len() as u64 > limit {
            return Err(Error::transport(format!("{path} is too large")));
        }
        Ok(Some(body))
    }
}

impl Repository for Mirror {
    fn fetch_metadata<'a>(&'a self, name: &'a str, limit: u64) -> FetchFuture<'a> {
        Box::pin(async move { self.get(name, limit) })
    }

    fn fetch_target<'a>(&'a self, path: &'a str, limit: u64) -> FetchFuture<'a> {
        Box::pin(async move { self.get(&format!("targets/{path}"), limit) })
    }
}
