//! The `--compat` flag, which every command that judges objects has.

use kyverno_engine::{Compat, CompatError};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CompatArgs {
    /// Give the verdicts of this release of Kyverno: 1.17, 1.18 or 1.19 [default: 1.19]
    #[arg(
        long,
        value_name = "RELEASE",
        env = "KYVERNO_COMPAT",
        hide_env_values = true
    )]
    #[arg(value_parser = parse_release)]
    compat: Option<ReleaseOrEmpty>,
}

/// The flag's value. An empty one, as from a CI variable that was never filled in, chooses nothing.
#[derive(Clone, Copy, Debug)]
struct ReleaseOrEmpty(Option<Compat>);

impl CompatArgs {
    /// The release that the flag or the environment variable names, if either does.
    pub fn chosen(&self) -> Option<Compat> {
        self.compat.and_then(|value| value.0)
    }
}

fn parse_release(text: &str) -> Result<ReleaseOrEmpty, CompatError> {
    if text.is_empty() {
        return Ok(ReleaseOrEmpty(None));
    }
    Ok(ReleaseOrEmpty(Some(text.parse()?)))
}
