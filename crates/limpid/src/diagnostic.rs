//! An error at a place in IR text, shown with its source line.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

#[derive(Debug)]
pub struct SourceError {
    pub message: String,
    pub file: String,
    /// From 1.
    pub line: usize,
    /// The line up to the place, and from there on.
    before: String,
    after: String,
}

impl SourceError {
    pub(crate) fn new(file: &str, text: &[u8], offset: usize, message: String) -> SourceError {
        // An error at the end of the file belongs to its last line that has anything on it.
        let (before, after) = text.split_at(offset.min(text.trim_ascii_end().len()));
        let is_break = |&byte: &u8| byte == b'\n';
        let line = 1 + before.iter().filter(|byte| is_break(byte)).count();
        let before = String::from_utf8_lossy(before.rsplit(is_break).next().unwrap_or_default());
        let after = String::from_utf8_lossy(after.split(is_break).next().unwrap_or_default());
        let (before, after) = (before.trim_start_matches('\u{feff}').to_owned(), after.trim_end().to_owned());
        SourceError { message, file: file.to_owned(), line, before, after }
    }

    /// In characters, from 1.
    pub fn column(&self) -> usize {
        self.before.chars().count() + 1
    }

    pub fn render(&self, color: bool) -> String {
        let source = format!("{}{}", self.before, self.after);
        let word = self.after.find([' ', '\t', ',', '(', ')']).unwrap_or(self.after.len());
        let length = word.max(self.after.chars().next().map_or(0, char::len_utf8));
        let mark = AnnotationKind::Primary.span(self.before.len()..self.before.len() + length);
        let snippet = Snippet::source(&source).line_start(self.line).path(&self.file).annotation(mark);
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[Level::ERROR.primary_title(&self.message).element(snippet)])
    }
}

impl std::fmt::Display for SourceError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}: {}", self.file, self.line, self.column(), self.message)
    }
}

impl std::error::Error for SourceError {}
