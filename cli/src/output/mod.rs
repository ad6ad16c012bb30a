//! What a scan prints and writes.
//!
//! A [`Renderer`] turns findings into bytes, and an [`Output`] joins one to a [`Destination`]. One
//! scan feeds any number of outputs. They finish in order, so those that do not stream can share a
//! destination.

pub mod diff;
mod folded;
mod format;
pub mod grid;
mod manifest;
pub mod markup;
pub mod position;
pub mod render;
mod spool;
pub mod style;
pub mod terminal;

use std::io::{self, Write};
use std::sync::Arc;

use crate::base::destination::{Destination, Sink};
use crate::base::error::Result;
use crate::model::coverage::Coverage;
use crate::model::finding::{Finding, Judged};
use crate::model::summary::Summary;
use crate::model::wording::is_problem;
pub use folded::Folded;
pub use format::{Format, Report, ReportOptions};
pub use spool::Spool;

/// One form of output.
pub trait Renderer: Send + Sync {
    /// Appends what there is to say about one object. Workers call it in any order, and what they
    /// append reaches the body in the order of the scan.
    fn object(&self, _judged: &Judged<'_>, _body: &mut Vec<u8>) {}

    /// Says how to write the body while the scan runs. With `None`, the body is held until
    /// [`finish`](Self::finish).
    fn stream(&self) -> Option<Stream> {
        None
    }

    /// Writes the rest: everything, or after a streamed body, what follows it.
    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()>;

    /// Whether a scan that was not interrupted went well enough to replace an existing file.
    fn replaces_file(&self, summary: &Summary<'_>) -> bool {
        summary.is_complete() || summary.checked_something()
    }
}

/// Which results a table, a JUnit report or a CSV report lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listed {
    All,
    /// Failures, warnings and errors.
    Problems,
}

impl Listed {
    /// Returns those of an object's findings that are listed.
    pub fn of<'a>(self, judged: &Judged<'a>) -> impl Iterator<Item = &'a Finding<'a>> {
        let findings = judged.findings.iter();
        findings.filter(move |finding| self == Listed::All || is_problem(finding.grade))
    }
}

/// The framing of a body that is written while the scan runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stream {
    /// What comes before the body.
    pub head: &'static str,
    /// What the renderer puts before every entry. It is dropped from the first.
    pub separator: &'static str,
}

/// A renderer with its destination, and what it has rendered and not yet written.
pub struct Output {
    renderer: Arc<dyn Renderer>,
    sink: Sink,
    body: Spool,
}

impl Output {
    /// Opens the destination now, so that one that cannot be written fails before the scan and not
    /// after it.
    pub fn open(
        renderer: Arc<dyn Renderer>,
        destination: Destination,
        coverage: &Coverage,
    ) -> Result<Self> {
        Ok(Output {
            renderer,
            sink: Sink::open(destination)?,
            body: Spool::new(coverage),
        })
    }

    pub fn renderer(&self) -> Arc<dyn Renderer> {
        Arc::clone(&self.renderer)
    }

    pub fn streams_to_stdout(&self) -> bool {
        self.renderer.stream().is_some() && self.sink.is_stdout()
    }

    /// Takes the next bytes of the body: writes them if the renderer streams, and otherwise holds
    /// them.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let Some(stream) = self.renderer.stream() else {
            return self.body.hold(bytes);
        };
        if self.body.is_empty() {
            self.sink
                .write(|out| out.write_all(stream.head.as_bytes()))?;
        }
        let bytes = self.body.pass_on(stream, bytes);
        self.sink.write(|out| out.write_all(bytes))
    }

    /// Returns the held body in place of writing it, for a later stage to read.
    pub fn into_body(self) -> Spool {
        self.body
    }

    /// Writes what is left and closes the destination. A file is left as it was, with a notice, if
    /// the scan was interrupted or went too badly to replace it.
    pub fn finish(mut self, summary: &Summary<'_>, coverage: &Coverage) -> Result<()> {
        if let Some(path) = self.sink.path()
            && (summary.interrupted || (path.exists() && !self.renderer.replaces_file(summary)))
        {
            coverage.notice(format!(
                "{} was not written, because the scan is incomplete",
                path.display()
            ));
            return Ok(());
        }
        if let Some(stream) = self.renderer.stream().filter(|_| self.body.is_empty()) {
            self.sink
                .write(|out| out.write_all(stream.head.as_bytes()))?;
        }
        self.sink
            .write(|out| self.renderer.finish(summary, &mut self.body, out))?;
        self.sink.close()
    }
}
