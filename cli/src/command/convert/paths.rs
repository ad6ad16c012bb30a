//! Keeps a suite's relative paths right when it moves to the output folder.

use kyverno_engine::{Arena, Value};
use std::fs;
use std::path::{Path, PathBuf};

/// The folder of a suite, and that of its conversion.
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Move {
    /// `map` with the paths in its `fields` made relative to the new folder.
    pub fn rebase<'a>(
        &self,
        arena: &'a Arena,
        mut map: Value<'a>,
        fields: &[&'static str],
    ) -> Value<'a> {
        let moved = |path: Value<'a>| match path.as_str() {
            Some(path) if !path.is_empty() && !path.contains("://") => {
                Value::Str(arena.str(&self.relative(&self.from.join(path))))
            }
            _ => path,
        };
        for field in fields {
            map = match map.get(field) {
                Some(Value::List(paths)) => arena.with(
                    map,
                    &[field],
                    arena.list(&paths.iter().copied().map(moved).collect::<Vec<_>>()),
                ),
                Some(path) => arena.with(map, &[field], moved(path)),
                None => map,
            };
        }
        map
    }

    /// The way from the new folder to `path`.
    pub fn relative(&self, path: &Path) -> String {
        let whole = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let base = whole(&self.to);
        let path = whole(path);
        let shared = base
            .components()
            .zip(path.components())
            .take_while(|(own, other)| own == other)
            .count();
        let up = base.components().skip(shared).map(|_| "..".into());
        let down = path
            .components()
            .skip(shared)
            .map(|part| part.as_os_str().to_string_lossy());
        up.chain(down).collect::<Vec<_>>().join("/")
    }
}
