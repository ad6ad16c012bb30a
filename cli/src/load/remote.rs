//! Inputs named by URL: one file to download, or a git repository to clone.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use tempfile::TempDir;
use ureq::tls::RootCerts;
use url::Url;

use super::files::has_manifest_extension;
use crate::base::fault::Fault;
use crate::base::http;

/// How long a download may take, and how long a clone may stall.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What the flags say about git repositories.
#[derive(Clone, Default)]
pub struct GitAccess {
    pub branch: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
}

/// Parses an argument as a URL, if it has a scheme that we can fetch.
pub(super) fn url(argument: &str) -> Option<Url> {
    let (scheme, _) = argument.split_once("://")?;
    matches!(scheme, "http" | "https" | "ssh" | "git").then(|| Url::parse(argument).ok())?
}

/// The URL without its user, password and query, any of which may be a token.
pub(super) fn without_credentials(url: &Url) -> String {
    let port = url
        .port()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    format!(
        "{}://{}{port}{}",
        url.scheme(),
        url.host_str().unwrap_or_default(),
        url.path()
    )
}

/// Drops the credentials and the query from what looks like a URL but is no valid one, perhaps
/// because of a `/` or `#` in its password.
pub(super) fn outline(text: &str) -> String {
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    let after_credentials = rest.rsplit('@').next().unwrap_or_default();
    let address = after_credentials.split('?').next().unwrap_or_default();
    format!("{scheme}://{address}")
}

/// Starts a download. An `https` URL is never redirected to plain `http`.
pub(super) fn download(url: &Url) -> io::Result<impl Read + use<>> {
    let config =
        http::client(RootCerts::PlatformVerifier, TIMEOUT).https_only(url.scheme() == "https");
    let response = config
        .build()
        .new_agent()
        .get(url.as_str())
        .call()
        .map_err(|error| match error {
            ureq::Error::StatusCode(status) => {
                io::Error::other(format!("the server answered {status}; check the URL"))
            }
            error => io::Error::other(error),
        })?;
    Ok(response.into_body().into_reader())
}

/// One branch of a git repository.
#[derive(PartialEq)]
pub(super) struct Repository {
    url: Url,
    /// `None` for the default branch.
    branch: Option<String>,
}

impl Repository {
    /// Splits `HOST/OWNER/REPOSITORY[/BRANCH][/FOLDER]` into the repository and the folder.
    /// `--git-branch` stands in for the branch, and a part that ends in `.git` ends the repository's
    /// own URL. Returns `None` for what is no URL, or is the URL of one manifest.
    pub(super) fn parse(argument: &str, access: &GitAccess) -> Option<(Self, PathBuf)> {
        let mut url = url(argument)?;
        let path = url.path().to_owned();
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let is_file = url.query().is_some()
            || access.branch.is_none() && has_manifest_extension(Path::new(&path));
        let own_parts = match parts.iter().position(|part| part.ends_with(".git")) {
            Some(last) => last + 1,
            None if is_file => return None,
            None => 2,
        };
        let (own, rest) = parts.split_at_checked(own_parts)?;
        url.set_path(&own.join("/"));
        let (branch, folder) = match (&access.branch, rest) {
            (Some(branch), folder) => (Some(branch.clone()), folder),
            // The first two are how GitHub and GitLab write a folder's address.
            (
                None,
                ["tree", branch, folder @ ..]
                | ["-", "tree", branch, folder @ ..]
                | [branch, folder @ ..],
            ) => (Some(decoded(branch)), folder),
            (None, []) => (None, rest),
        };
        Some((
            Repository { url, branch },
            folder.iter().map(|part| decoded(part)).collect(),
        ))
    }
}

fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into_owned()
}

/// A shallow clone, deleted when it is dropped.
pub(super) struct Checkout {
    pub(super) repository: Repository,
    folder: TempDir,
}

impl Checkout {
    pub(super) fn new(repository: Repository, access: &GitAccess) -> Result<Self, Fault> {
        match clone(&repository, access) {
            Ok(folder) => Ok(Checkout { repository, folder }),
            Err(cause) => Err(Fault::unreadable(
                &without_credentials(&repository.url),
                cause,
            )),
        }
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// What to call `path`, if it is in this clone.
    pub(super) fn name(&self, path: &Path) -> Option<String> {
        let inside = path.strip_prefix(self.path()).ok()?;
        Some(format!(
            "{}/{}",
            without_credentials(&self.repository.url),
            inside.display()
        ))
    }
}

/// Clones the last commit of a branch into a temporary folder, with the `git` on `PATH`.
fn clone(repository: &Repository, access: &GitAccess) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("kyverno-").tempdir()?;
    let mut git = Command::new("git");
    // A link in a stranger's repository must not lead to a file of this machine.
    git.args(["-c", "core.symlinks=false", "clone", "--quiet", "--depth=1"]);
    git.args(
        repository
            .branch
            .iter()
            .map(|branch| format!("--branch={branch}")),
    );
    git.arg("--")
        .arg(repository.url.as_str())
        .arg(folder.path());
    git.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
    git.env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
        .env("GIT_HTTP_LOW_SPEED_TIME", TIMEOUT.as_secs().to_string());
    if access.username.is_some() || access.password.is_some() {
        let username = access.username.as_deref().unwrap_or_default();
        let password = access.password.as_deref().unwrap_or_default();
        let pair = format!("{username}:{password}");
        // Other users can read a process's arguments, but not its environment.
        git.env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", "http.extraHeader");
        git.env(
            "GIT_CONFIG_VALUE_0",
            format!("Authorization: Basic {}", STANDARD.encode(pair)),
        );
    }
    let output = git
        .output()
        .map_err(|error| io::Error::other(format!("cannot run git: {error}; install it")))?;
    if output.status.success() {
        return Ok(folder);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let cause = complaint
        .lines()
        .find_map(|line| line.strip_prefix("fatal: "))
        .unwrap_or("git failed");
    let cause = cause.replace(
        repository.url.as_str(),
        &without_credentials(&repository.url),
    );
    Err(io::Error::other(format!(
        "{cause}; check the URL, --git-branch and the credentials"
    )))
}
