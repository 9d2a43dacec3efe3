//! What every page is made of. All text is escaped by the template.

use serde::Serialize;

use super::chart::{Chart, Drawing};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Tone {
    #[default]
    Plain,
    /// The answer, among its rivals.
    Pick,
    Good,
    Warn,
    Bad,
}

#[derive(Serialize)]
pub(super) struct Page {
    /// What kind of page it is.
    pub(super) kind: &'static str,
    /// What it is about.
    pub(super) subject: String,
    /// The answer in one line.
    pub(super) headline: String,
    pub(super) badges: Vec<Cell>,
    pub(super) lead: String,
    pub(super) figures: Vec<Figure>,
    pub(super) sections: Vec<Section>,
}

/// A number set large.
#[derive(Serialize)]
pub(super) struct Figure {
    pub(super) label: String,
    pub(super) value: String,
    note: String,
}

impl Figure {
    pub(super) fn new(label: impl ToString, value: impl ToString, note: impl ToString) -> Self {
        Self { label: label.to_string(), value: value.to_string(), note: note.to_string() }
    }
}

/// Shown only if it has a block.
#[derive(Serialize)]
pub(super) struct Section {
    heading: String,
    intro: String,
    blocks: Vec<Block>,
}

#[derive(Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "lowercase")]
enum Block {
    Charts(Vec<Drawing>),
    /// A heading that starts with `>` is over figures.
    Table {
        headings: Vec<String>,
        rows: Vec<Vec<Cell>>,
    },
    Facts(Vec<(String, String)>),
    List(Vec<String>),
    /// Its words, between which alone a line may break.
    Command(Vec<String>),
    /// One bar, divided among the parts of a whole.
    Shares(Vec<Share>),
}

#[derive(Serialize)]
pub(super) struct Share {
    pub(super) name: &'static str,
    pub(super) amount: String,
    pub(super) percent: f64,
}

/// What a click on a cell does in `berth ui`. A page that is saved as a file shows only the cell's text.
#[derive(Serialize)]
struct Action {
    kind: &'static str,
    /// Flags, as a JSON list.
    flags: String,
}

/// Text, in a coloured badge unless it is plain, and a smaller remark after it.
#[derive(Serialize)]
pub(super) struct Cell {
    text: String,
    tone: Tone,
    remark: String,
    action: Option<Action>,
}

impl Cell {
    pub(super) fn badge(text: impl ToString, tone: Tone) -> Self {
        Self { text: text.to_string(), tone, remark: String::new(), action: None }
    }

    pub(super) fn remark(self, remark: impl ToString) -> Self {
        Self { remark: remark.to_string(), ..self }
    }

    /// A click replays the fleet that these flags describe.
    pub(super) fn opens(self, replay_flags: &[String]) -> Self {
        self.with_action("open", replay_flags)
    }

    /// A click asks the question again with these flags added.
    pub(super) fn tries(self, flags: &[String]) -> Self {
        self.with_action("try", flags)
    }

    fn with_action(self, kind: &'static str, flags: &[String]) -> Self {
        Self { action: Some(Action { kind, flags: serde_json::Value::from(flags).to_string() }), ..self }
    }
}

impl<S: AsRef<str>> From<S> for Cell {
    fn from(text: S) -> Self {
        Self::badge(text.as_ref(), Tone::Plain)
    }
}

impl Section {
    pub(super) fn new(heading: impl ToString, intro: impl ToString) -> Self {
        Self { heading: heading.to_string(), intro: intro.to_string(), blocks: Vec::new() }
    }

    fn with<T>(mut self, items: impl IntoIterator<Item = T>, block: impl FnOnce(Vec<T>) -> Block) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        self.blocks.extend((!items.is_empty()).then(|| block(items)));
        self
    }

    pub(super) fn charts(self, charts: impl IntoIterator<Item = Chart>) -> Self {
        self.with(charts.into_iter().filter_map(Chart::draw), Block::Charts)
    }

    pub(super) fn table<S: ToString>(
        self,
        headings: &[S],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        self.with(rows, |rows| Block::Table { headings: headings.iter().map(S::to_string).collect(), rows })
    }

    pub(super) fn facts<'a>(self, facts: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        self.with(facts.into_iter().map(|(name, fact)| (name.to_owned(), fact)), Block::Facts)
    }

    pub(super) fn list<S: ToString>(self, items: impl IntoIterator<Item = S>) -> Self {
        self.with(items.into_iter().map(|item| item.to_string()), Block::List)
    }

    pub(super) fn shares(self, shares: impl IntoIterator<Item = Share>) -> Self {
        self.with(shares, Block::Shares)
    }

    pub(super) fn command(self, command: &str) -> Self {
        self.with(command.split(' ').map(str::to_owned), Block::Command)
    }
}

pub const STYLE: &str = include_str!("templates/style.css");

impl Page {
    /// A whole document.
    pub(super) fn render(&self) -> String {
        self.fill_template(false)
    }

    /// Only the header and the sections, with buttons for the cells' actions, for `berth ui` to show.
    pub(super) fn render_live(&self) -> String {
        self.fill_template(true)
    }

    fn fill_template(&self, live: bool) -> String {
        let mut templates = minijinja::Environment::new();
        templates.add_global("live", live);
        templates.add_global("version", env!("CARGO_PKG_VERSION"));
        // A name that ends in .html turns escaping on.
        let sources = [
            ("page.html", include_str!("templates/page.html")),
            ("chart.html", include_str!("templates/chart.html")),
            ("style.css", STYLE),
        ];
        for (name, source) in sources {
            templates.add_template(name, source).expect("a valid template");
        }
        let page =
            templates.get_template("page.html").and_then(|page| page.render(minijinja::value::Serde(self)));
        page.expect("a template that fits its data") + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::super::chart::{Dot, Limit};
    use super::super::scale::Unit;
    use super::*;

    #[test]
    fn every_block_keeps_markup_as_text() {
        let text = "<b a=\"&\">";
        let dot = Dot { x: 5.0, y: 20.0, mark: "1".into(), tooltip: text.into(), tone: Tone::Pick };
        let chart = Chart {
            dots: vec![dot.clone(), dot],
            limits: vec![Limit { upright: true, at: 10.0, label: text.into() }],
            ..Chart::new(text, text, Unit::Clock, Unit::Ms)
                .line(text, [(0.0, 0.0), (5.0, f64::NAN), (20.0, 20.0)])
        };
        let section = Section::new(text, text)
            .charts([chart])
            .table(&[text, ">right"], [vec![Cell::badge(text, Tone::Pick).remark(text), text.into()]])
            .facts([(text, text.to_owned())])
            .list([text])
            .command(text);
        let page = Page {
            kind: "Test",
            subject: text.into(),
            headline: text.into(),
            badges: vec![Cell::badge(text, Tone::Good)],
            lead: text.into(),
            figures: vec![Figure::new(text, text, text)],
            sections: vec![section, Section::new("Left out", "")],
        }
        .render();
        assert!(!page.contains("<b a"));
        insta::assert_snapshot!(page[page.find("<header>").unwrap()..page.find("<footer>").unwrap()]);
    }
}
