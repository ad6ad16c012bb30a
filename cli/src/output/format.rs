//! The formats that `--report` and `--output-format` name.

use std::str::FromStr;
use std::sync::Arc;

use clap::ValueEnum;
use kyverno_engine::RuleInfo;

use super::render::{CsvReport, Html, JsonReport, Junit, Markdown, Prometheus, Sarif, YamlReport};
use super::{Listed, Renderer};
use crate::base::destination::Destination;
use crate::cluster::Shard;
use crate::model::coverage::Coverage;

/// The format of a report. `yaml` and `json` are the policy report.
// A doc comment on a variant would triple the length of `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Yaml,
    Json,
    Sarif,
    Junit,
    Csv,
    Markdown,
    Html,
    Prometheus,
}

/// What the renderers of reports need to know before the scan.
pub struct ReportOptions<'a> {
    pub rules: &'a [RuleInfo],
    /// The share of the cluster that is scanned.
    pub shard: Option<Shard>,
    pub listed: Listed,
    pub coverage: &'a Coverage,
}

impl Format {
    pub fn renderer(self, options: &ReportOptions<'_>) -> Arc<dyn Renderer> {
        let ReportOptions {
            rules,
            shard,
            listed,
            coverage,
        } = *options;
        match self {
            Format::Yaml => Arc::new(YamlReport::new(rules)),
            Format::Json => Arc::new(JsonReport::new(rules)),
            Format::Sarif => Arc::new(Sarif::new(coverage)),
            Format::Junit => Arc::new(Junit { listed }),
            Format::Csv => Arc::new(CsvReport { listed }),
            Format::Markdown => Arc::new(Markdown),
            Format::Html => Arc::new(Html),
            Format::Prometheus => Arc::new(Prometheus::new(shard)),
        }
    }
}

/// The value of one `--report`: `FORMAT`, or `FORMAT=PATH`.
#[derive(Clone, Debug)]
pub struct Report {
    pub format: Format,
    pub destination: Destination,
}

impl FromStr for Report {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, path) = text.split_once('=').unwrap_or((text, "-"));
        let format = <Format as ValueEnum>::from_str(name, true)
            .map_err(|_| format!("the formats are {}", format_names().join(", ")))?;
        let destination = match path {
            "" => {
                return Err(
                    "give a path after '=', or leave the '=' out for standard output".into(),
                );
            }
            "-" => Destination::Stdout,
            path => Destination::File(path.into()),
        };
        Ok(Report {
            format,
            destination,
        })
    }
}

fn format_names() -> Vec<String> {
    let values = Format::value_variants()
        .iter()
        .filter_map(ValueEnum::to_possible_value);
    values.map(|value| value.get_name().to_owned()).collect()
}
