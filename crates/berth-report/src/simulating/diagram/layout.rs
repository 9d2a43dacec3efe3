//! Nodes to shapes. The path runs down a spine at x = 0, and y grows downwards. Units are pixels.

use super::outline::{Node, Outline, Role};
use crate::text::harmless;

pub(super) const FONT_SIZE: f64 = 12.0;
/// Of a monospaced font, so that a text's width is known without the font.
const CHARACTER_WIDTH: f64 = 7.3;
const LINE_HEIGHT: f64 = 16.0;
const PADDING: f64 = 9.0;
/// Between steps, for the arrow.
const GAP: f64 = 22.0;
const LINE_CHARACTERS: usize = 68;
/// Lines that one caption may wrap to.
const WRAPPED_LINES: usize = 3;

pub(super) const INK: &str = "1F2933";

pub(super) enum Mark {
    /// From its top left corner. A frame is dashed and lies behind what it encloses.
    Box { width: f64, height: f64, role: Role, is_frame: bool },
    /// From the left end of its baseline.
    Text { text: String, is_bold: bool },
    /// Through these points, each relative to the shape's.
    Line { through: Vec<(f64, f64)>, has_arrow: bool },
}

pub(super) struct Shape {
    pub x: f64,
    pub y: f64,
    pub mark: Mark,
}

/// Shapes, and how far they reach from the spine and down from y = 0.
#[derive(Default)]
pub(super) struct Figure {
    pub shapes: Vec<Shape>,
    pub left: f64,
    pub right: f64,
    pub height: f64,
    /// No path leaves it.
    ends: bool,
}

impl Role {
    /// The fill and the outline.
    pub fn colours(self) -> (&'static str, &'static str) {
        match self {
            Self::Terminal => ("F5F7FA", "616E7C"),
            Self::Stage => ("E3F0FC", "2566A8"),
            Self::Engine => ("FDEFD9", "B4650B"),
            Self::Pool => ("E8F6EC", "2B7A46"),
            Self::Control => ("F3EEFB", "6F4FB0"),
        }
    }
}

pub(super) fn figure(outline: &Outline) -> Figure {
    let mut inner = sequence(&outline.path);
    if !outline.others.is_empty() {
        let title = card(Role::Terminal, &["also declared".to_owned()]);
        inner.height += GAP;
        for other in [title].into_iter().chain(outline.others.iter().map(node)) {
            inner.place(other, 0.0, inner.height + PADDING);
        }
    }
    let mut figure = Figure::default();
    let x = inner.left + GAP;
    figure.place(inner, x, GAP);
    Figure { right: figure.right + GAP, height: figure.height + GAP, ..figure }
}

impl Figure {
    fn place(&mut self, inner: Figure, x: f64, y: f64) {
        (self.left, self.right) = (self.left.max(inner.left - x), self.right.max(inner.right + x));
        self.height = self.height.max(y + inner.height);
        self.shapes.extend(inner.shapes.into_iter().map(|shape| Shape {
            x: shape.x + x,
            y: shape.y + y,
            ..shape
        }));
    }

    fn line(&mut self, through: &[(f64, f64)], has_arrow: bool) {
        for (x, y) in through {
            (self.left, self.right, self.height) =
                (self.left.max(-x), self.right.max(*x), self.height.max(*y));
        }
        self.shapes.push(Shape { x: 0.0, y: 0.0, mark: Mark::Line { through: through.to_vec(), has_arrow } });
    }

    fn word(&mut self, text: &str, x: f64, y: f64) {
        self.shapes.push(Shape { x, y, mark: Mark::Text { text: text.to_owned(), is_bold: false } });
    }

    /// Goes on down the spine to another figure.
    fn then(&mut self, next: Figure) {
        let top = self.height + GAP;
        if !self.ends {
            self.line(&[(0.0, self.height), (0.0, top)], !next.shapes.is_empty());
        }
        self.ends |= next.ends;
        self.place(next, 0.0, top);
    }
}

fn sequence(nodes: &[Node]) -> Figure {
    let mut figures = nodes.iter().map(node);
    let mut whole = figures.next().unwrap_or_default();
    figures.for_each(|next| whole.then(next));
    whole
}

fn node(node: &Node) -> Figure {
    match node {
        Node::Card(role, lines) => card(*role, lines),
        Node::End => Figure { ends: true, ..card(Role::Terminal, &["end".to_owned()]) },
        Node::Frame(role, lines, body) => frame(*role, lines, sequence(body)),
        Node::Choice(test, then, otherwise) => choice(test, sequence(then), sequence(otherwise)),
        Node::Loop(test, body) => repetition(test, sequence(body)),
    }
}

/// Text from x = 0 rightwards, the first line being a title.
fn caption(lines: &[String]) -> Figure {
    let mut figure = Figure::default();
    for (index, text) in
        lines.iter().enumerate().flat_map(|(index, line)| wrapped(line).map(move |text| (index, text)))
    {
        figure.right = figure.right.max(text.chars().count() as f64 * CHARACTER_WIDTH);
        figure.shapes.push(Shape {
            x: 0.0,
            y: figure.height + FONT_SIZE,
            mark: Mark::Text { text, is_bold: index == 0 },
        });
        figure.height += LINE_HEIGHT;
    }
    figure
}

fn wrapped(line: &str) -> impl Iterator<Item = String> {
    let mut lines = vec![String::new()];
    for word in harmless(line).split(' ') {
        let (count, last) = (lines.len(), lines.len() - 1);
        if lines[last].is_empty() || lines[last].chars().count() + word.chars().count() < LINE_CHARACTERS {
            let separator = if lines[last].is_empty() { "" } else { " " };
            lines[last].extend(separator.chars().chain(word.chars().take(LINE_CHARACTERS)));
        } else if count < WRAPPED_LINES {
            lines.push("  ".chars().chain(word.chars().take(LINE_CHARACTERS)).collect());
        } else {
            lines[last].push_str(" ...");
            break;
        }
    }
    lines.into_iter()
}

fn boxed(role: Role, is_frame: bool, left: f64, right: f64, height: f64) -> Figure {
    let mark = Mark::Box { width: left + right, height, role, is_frame };
    Figure { shapes: vec![Shape { x: -left, y: 0.0, mark }], left, right, height, ends: false }
}

fn card(role: Role, lines: &[String]) -> Figure {
    let text = caption(lines);
    let half = text.right / 2.0 + PADDING;
    let mut figure = boxed(role, false, half, half, text.height + 2.0 * PADDING);
    figure.place(text, PADDING - half, PADDING);
    figure
}

fn frame(role: Role, lines: &[String], body: Figure) -> Figure {
    let mut inner = caption(lines);
    let half = inner.right / 2.0;
    let text = std::mem::take(&mut inner);
    inner.place(text, -half, PADDING);
    inner.height += PADDING / 2.0;
    inner.then(body);
    inner.then(Figure::default());
    let mut figure = boxed(role, true, inner.left + 2.0 * PADDING, inner.right + 2.0 * PADDING, inner.height);
    figure.ends = inner.ends;
    figure.place(inner, 0.0, 0.0);
    figure
}

/// The spine goes on through `otherwise`, and `then` stands to its right.
fn choice(test: &str, then: Figure, otherwise: Figure) -> Figure {
    let mut figure = card(Role::Control, &[test.to_owned()]);
    let (side, middle, top) = (figure.right, figure.height / 2.0, figure.height + GAP);
    let x = (otherwise.right + GAP + then.left).max(side + 2.0 * GAP);
    figure.word("yes", side + PADDING, middle - PADDING / 2.0);
    figure.word("no", PADDING / 2.0, figure.height + FONT_SIZE + 2.0);
    figure.then(otherwise);
    let spine_bottom = figure.height;
    figure.line(&[(side, middle), (x, middle), (x, top)], !then.shapes.is_empty());
    let (then_bottom, then_ends) = (top + then.height, then.ends);
    figure.place(then, x, top);
    let bottom = figure.height + GAP / 2.0;
    if !figure.ends {
        figure.line(&[(0.0, spine_bottom), (0.0, bottom)], false);
    }
    if !then_ends {
        figure.line(&[(x, then_bottom), (x, bottom), (0.0, bottom)], false);
    }
    Figure { ends: figure.ends && then_ends, ..figure }
}

/// The body returns to the test on the left, and the path leaves the test on the right.
fn repetition(test: &str, body: Figure) -> Figure {
    let mut figure = card(Role::Control, &[test.to_owned()]);
    let (side, middle) = (figure.right, figure.height / 2.0);
    figure.then(body);
    let (left, right, bottom) = (-figure.left - GAP, figure.right + GAP, figure.height);
    let turn = bottom + GAP / 2.0;
    if !figure.ends {
        figure.line(&[(0.0, bottom), (0.0, turn), (left, turn), (left, middle), (-side, middle)], true);
    }
    let ends = test == "loop";
    if !ends {
        figure.word("no", side + PADDING / 2.0, middle - PADDING / 2.0);
        figure.line(&[(side, middle), (right, middle), (right, bottom + GAP), (0.0, bottom + GAP)], false);
    }
    Figure { ends, ..figure }
}
