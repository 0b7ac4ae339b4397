//! Where an instruction comes from, and the text that stands there.

use std::collections::BTreeMap;
use std::path::Path;

use limpid_ir::{Context, Field, Function, Inst, Location, Md};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The lines of each file that a place has named. A file that cannot be read has none.
#[derive(Default)]
pub struct Sources(BTreeMap<String, Vec<String>>);

impl Sources {
    /// The place of `inst` in the function's own file: for code inlined from a header, that of the call.
    pub fn place(&mut self, cx: &Context, function: &Function, inst: Inst) -> Option<Place> {
        self.locate(cx, function.location(function.loc(inst)?))
    }

    pub fn locate(&mut self, cx: &Context, location: &Location) -> Option<Place> {
        let calls = std::iter::successors(location.inlined_at.and_then(|call| cx.node(call)), |call| {
            cx.node(call.reference(Field::InlinedAt)?)
        });
        let calls = calls.filter_map(|call| {
            Some((call.get(Field::Line) as u32, call.get(Field::Column) as u32, call.reference(Field::Scope)?))
        });
        let frames: Vec<_> =
            [(location.line, location.column.into(), location.scope)].into_iter().chain(calls).collect();
        let file_of = |frame: &(u32, u32, Md)| cx.node(frame.2)?.reference(Field::File);
        let own = file_of(frames.last()?)?;
        let &(line, column, _) = frames.iter().find(|frame| file_of(frame) == Some(own))?;
        let file = self.load(cx, own)?;
        (line != 0).then_some(Place { file, line, column })
    }

    fn load(&mut self, cx: &Context, file: Md) -> Option<String> {
        let text = |field| Some(String::from_utf8_lossy(cx.md_string(cx.node(file)?.reference(field)?)?).into_owned());
        let name = text(Field::Filename)?;
        self.0.entry(name.clone()).or_insert_with(|| {
            let path = Path::new(&text(Field::Directory).unwrap_or_default()).join(&name);
            let on_disk = || Some(String::from_utf8_lossy(&std::fs::read(&path).ok()?).into_owned());
            let contents = text(Field::Source).or_else(|| path.is_file().then(on_disk)?).unwrap_or_default();
            contents.trim_start_matches('\u{feff}').lines().map(str::to_owned).collect()
        });
        Some(name)
    }

    pub fn line(&self, file: &str, line: u32) -> Option<&str> {
        Some(self.0.get(file)?.get((line as usize).checked_sub(1)?)?)
    }
}
