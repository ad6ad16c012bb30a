//! The formats that `--report` and `--output-format` name.

use std::str::FromStr;
use std::sync::Arc;

use clap::ValueEnum;
use kyverno_engine::RuleInfo;

use super::Renderer;
use super::render::{CsvReport, Html, JsonReport, Junit, Markdown, Prometheus, Sarif, YamlReport};
use crate::base::destination::Destination;

/// `yaml` and `json` are the policy report. A doc comment on a variant would triple the length of `--help`.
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

impl Format {
    pub fn renderer(self, rules: &[RuleInfo]) -> Arc<dyn Renderer> {
        match self {
            Format::Yaml => Arc::new(YamlReport::new(rules)),
            Format::Json => Arc::new(JsonReport::new(rules)),
            Format::Sarif => Arc::new(Sarif::new()),
            Format::Junit => Arc::new(Junit),
            Format::Csv => Arc::new(CsvReport),
            Format::Markdown => Arc::new(Markdown),
            Format::Html => Arc::new(Html),
            Format::Prometheus => Arc::new(Prometheus::default()),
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
        let format = <Format as ValueEnum>::from_str(name, true).map_err(|_| {
            let known = Format::value_variants()
                .iter()
                .filter_map(ValueEnum::to_possible_value);
            format!(
                "the formats are {}",
                known
                    .map(|value| value.get_name().to_owned())
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        })?;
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
