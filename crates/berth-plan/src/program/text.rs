//! The text of a program, written line by line.

const INDENT: &str = "  ";

/// Indents each line by the blocks that it stands in.
#[derive(Default)]
pub(super) struct Text {
    text: String,
    depth: usize,
}

impl Text {
    /// Adds a line, or each of several lines. An empty one stays empty.
    pub(super) fn line(&mut self, lines: impl AsRef<str>) {
        for line in lines.as_ref().split('\n') {
            if !line.is_empty() {
                self.text.extend(std::iter::repeat_n(INDENT, self.depth));
            }
            self.text.extend([line, "\n"]);
        }
    }

    pub(super) fn blank_line(&mut self) {
        self.line("");
    }

    /// Adds `head { … }`.
    pub(super) fn block(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.line(format!("{} {{", head.as_ref()));
        self.indented(body);
        self.line("}");
    }

    /// Adds lines that continue the one before them.
    pub(super) fn indented(&mut self, lines: impl FnOnce(&mut Self)) {
        self.depth += 1;
        lines(self);
        self.depth -= 1;
    }

    /// Adds to the end of the last line, such as the `;` that ends a statement of several lines.
    pub(super) fn append(&mut self, ending: &str) {
        self.text.pop();
        self.text.extend([ending, "\n"]);
    }

    pub(super) fn finish(self) -> String {
        self.text
    }
}
