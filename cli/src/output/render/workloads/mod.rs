//! The default view on a terminal: a block for each workload, the worst first, with a line for each
//! thing to fix. A workload is a top owner with the objects below it, or any object that has no owner.

mod complaint;
mod gather;
mod layout;
mod line;
mod managed;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use unicode_width::UnicodeWidthStr;

use super::ranking::MANAGED;
use crate::base::phrases::{and_more, counted};
use crate::model::finding::{Judged, changes_something};
use crate::model::summary::Summary;
use crate::output::style::{self, Paint};
use crate::output::terminal::{self, Size};
use crate::output::{Renderer, Spool};
use gather::Workload;
pub use gather::Workloads;
use layout::{GUTTER, Layout};
use line::Line;

/// The fewest rows that a screenful is taken to have, however low the terminal is.
const LEAST_ROWS: usize = 24;
/// The most lines that one of several workloads gets in a shortened view.
const LINES_PER_WORKLOAD: usize = 12;
/// From this width on, all blocks share their columns. Below it, each makes the most of the room.
const ROOMY_COLUMNS: usize = 110;

pub struct WorkloadView {
    workloads: Arc<Workloads>,
    paint: Paint,
    /// Whether to list every workload, and not only the worst that fill a screen.
    lists_all: bool,
    /// How many objects a rule would change, or generate something for.
    changed: AtomicU64,
}

/// A workload with the lines that are shown of it.
struct Block<'a> {
    workload: &'a Workload,
    lines: Vec<&'a Line>,
    hidden_lines: usize,
}

impl Renderer for WorkloadView {
    fn object(&self, judged: &Judged<'_>, _: &mut Vec<u8>) {
        let mut findings = judged.findings.iter();
        if findings.any(|finding| changes_something(&finding.effects)) {
            self.changed.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn finish(&self, _: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let columns = terminal::columns();
        self.workloads.read_ranked(|workloads| {
            let blocks = self.choose(workloads, columns);
            let shared = shared_layout(&blocks, columns);
            for block in &blocks {
                let layout = shared.unwrap_or_else(|| Layout::of(&block.lines, columns));
                for row in block.rows(layout, columns, self.paint) {
                    writeln!(out, "{row}")?;
                }
            }
            self.write_rest(out, &blocks, &workloads[blocks.len()..])
        })
    }
}

impl WorkloadView {
    pub fn new(workloads: Arc<Workloads>, paint: Paint, lists_all: bool) -> Self {
        WorkloadView {
            workloads,
            paint,
            lists_all,
            changed: AtomicU64::new(0),
        }
    }

    /// Returns the blocks to show: all of them if they are wanted or fit on two screens, and otherwise
    /// the worst that fill one.
    fn choose<'a>(&self, workloads: &[&'a Workload], columns: usize) -> Vec<Block<'a>> {
        let whole = |workload: &&'a Workload| Block::of(workload, usize::MAX);
        if self.lists_all {
            return workloads.iter().map(whole).collect();
        }
        let screenful = Size::of_stdout()
            .map_or(0, |size| size.rows)
            .max(LEAST_ROWS);
        let all = take_rows(workloads.iter().map(whole), 2 * screenful, columns);
        if all.len() == workloads.len() {
            return all;
        }
        let shortened = workloads
            .iter()
            .map(|workload| Block::of(workload, LINES_PER_WORKLOAD));
        take_rows(shortened, screenful, columns)
    }

    /// Counts what the view leaves out, and says how to see it.
    fn write_rest(
        &self,
        out: &mut dyn Write,
        blocks: &[Block<'_>],
        hidden: &[&Workload],
    ) -> io::Result<()> {
        let see_all = self.paint.apply(style::NAME, "--view workloads");
        if !hidden.is_empty() {
            let workloads = counted(hidden.len() as u64, "more workload");
            let lines: usize = hidden.iter().map(|workload| workload.line_count()).sum();
            let findings = counted(lines as u64, "finding");
            writeln!(
                out,
                "\n… and {workloads} with {findings}. {see_all} shows all."
            )?;
        } else if blocks.iter().any(|block| block.hidden_lines > 0) {
            writeln!(out, "\n{see_all} shows every finding.")?;
        }
        let changed = self.changed.load(Ordering::Relaxed);
        if changed > 0 {
            let objects = counted(changed, "object");
            let flag = self.paint.apply(style::NAME, "--show-diff");
            writeln!(
                out,
                "\nPolicies would mutate or generate for {objects}. {flag} shows how."
            )?;
        }
        Ok(())
    }
}

impl<'a> Block<'a> {
    fn of(workload: &'a Workload, most_lines: usize) -> Self {
        let mut lines = workload.lines();
        let hidden_lines = lines.len().saturating_sub(most_lines);
        lines.truncate(most_lines);
        Block {
            workload,
            lines,
            hidden_lines,
        }
    }

    /// Returns its rows, the first of which is empty.
    fn rows(&self, layout: Layout, columns: usize, paint: Paint) -> Vec<String> {
        let mut rows = vec![String::new(), self.heading(layout, columns, paint)];
        for line in &self.lines {
            rows.extend(layout.rows(line, paint));
        }
        if self.hidden_lines > 0 {
            let more = paint.apply(style::FAINT, and_more(self.hidden_lines));
            rows.push(format!("{GUTTER}{more}"));
        }
        rows
    }

    fn heading(&self, layout: Layout, columns: usize, paint: Paint) -> String {
        let workload = self.workload;
        let mut remark = if workload.is_managed {
            format!("{GUTTER}{MANAGED}")
        } else if workload.objects > 1 {
            format!("{GUTTER}{}", counted(workload.objects, "object"))
        } else {
            String::new()
        };
        let name = terminal::cut_middle(&workload.name, columns.saturating_sub(remark.width()));
        let room = columns.saturating_sub(name.width() + remark.width() + GUTTER.len());
        let file = self.lines.first().and_then(|line| line.file());
        if let Some(path) = file.filter(|path| layout.hides_folder() && path.contains('/'))
            && room > 0
        {
            remark += &format!("{GUTTER}{}", terminal::cut_start(path, room));
        }
        let name = paint.apply(style::STRONG, name);
        format!("{name}{}", paint.apply(style::FAINT, remark))
    }
}

/// Takes the first of `blocks`, and those after it for as long as all fit into `most_rows`.
fn take_rows<'a>(
    blocks: impl Iterator<Item = Block<'a>>,
    most_rows: usize,
    columns: usize,
) -> Vec<Block<'a>> {
    let mut taken = Vec::new();
    let mut used = 0;
    for block in blocks {
        let layout = Layout::of(&block.lines, columns);
        used += block.rows(layout, columns, Paint::default()).len();
        if used > most_rows && !taken.is_empty() {
            break;
        }
        taken.push(block);
    }
    taken
}

/// Returns one layout for all `blocks`, so that their columns line up, if there is room for that.
fn shared_layout(blocks: &[Block<'_>], columns: usize) -> Option<Layout> {
    let lines: Vec<_> = blocks
        .iter()
        .flat_map(|block| &block.lines)
        .copied()
        .collect();
    (columns >= ROOMY_COLUMNS).then(|| Layout::of(&lines, columns))
}
