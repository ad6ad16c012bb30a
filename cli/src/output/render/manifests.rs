//! `--stdin`, and `--output FILE`: the manifests that come out of the policies, and nothing else.

use std::io::{self, Write};

use kyverno_engine::{Arena, Effect, RuleInfo, Value};

use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::{Judged, Resource};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool, Stream, manifest};

/// Writes the manifests as one stream of YAML documents.
pub enum Manifests {
    /// For a file, which gets Secrets as they are.
    Whole,
    /// For standard output. A masked Secret would do harm when applied, so it is left out, as a gap.
    WithoutSecrets(Coverage),
}

/// One object to write, unmasked.
pub(super) struct Manifest<'a> {
    pub object: Value<'a>,
    /// The rule that generated it, unless it was there before.
    pub generator: Option<&'a RuleInfo>,
}

/// Returns what comes of one object: itself after every mutation, each target as the last rule left
/// it, and what was generated.
pub(super) fn manifests<'a>(judged: &Judged<'a>) -> Vec<Manifest<'a>> {
    let mut manifests = vec![Manifest {
        object: judged.unmasked.object,
        generator: None,
    }];
    for verdict in judged.unmasked.verdicts {
        for effect in verdict.effects {
            match *effect {
                Effect::PatchTarget { before, after } => {
                    manifests.retain(|earlier| earlier.object != before);
                    manifests.push(Manifest {
                        object: after,
                        generator: None,
                    });
                }
                Effect::Generate(object) => manifests.push(Manifest {
                    object,
                    generator: Some(verdict.rule),
                }),
                _ => {}
            }
        }
    }
    manifests
}

impl Renderer for Manifests {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        for Manifest { object, .. } in manifests(judged) {
            match self {
                Manifests::WithoutSecrets(coverage) if judged.secrets.appear_in(object) => {
                    let path = Resource::of(object).path();
                    let arena = Arena::new();
                    let path = judged.secrets.mask_name(&arena, &path);
                    let cause = format!("{path} holds Secret data and was not printed");
                    coverage.gap(Gap::new(cause, "write the manifests with --output"));
                }
                _ => body.extend(manifest::document(object).bytes()),
            }
        }
    }

    fn stream(&self) -> Option<Stream> {
        Some(Stream {
            head: "",
            separator: "---\n",
        })
    }

    fn finish(&self, _: &Summary<'_>, _: &mut Spool, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn replaces_file(&self, summary: &Summary<'_>) -> bool {
        summary.is_complete()
    }
}
