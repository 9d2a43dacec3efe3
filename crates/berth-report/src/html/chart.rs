//! A chart's data, and its geometry for the page's SVG template.

use serde::Serialize;

use super::page::Tone;
use super::scale::{Scale, Unit};

/// The plot's edges within the template's 460 × 260 view box.
const PLOT: Area = Area { left: 58.0, right: 440.0, top: 14.0, bottom: 216.0 };

/// A line is thinned to about two points for each unit of the plot's width.
const MAX_LINE_POINTS: usize = 800;

/// Badges of radius 9 leave each other's mark readable at this distance.
const BADGE_SPACING: f64 = 14.0;
const BADGE_OFFSETS: [(f64, f64); 7] =
    [(0.0, 0.0), (-24.0, 0.0), (0.0, -24.0), (0.0, 24.0), (-20.0, -20.0), (-20.0, 20.0), (24.0, 0.0)];

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) x_label: String,
    pub(super) x: Unit,
    pub(super) y: Unit,
    pub(super) lines: Vec<Line>,
    pub(super) dots: Vec<Dot>,
    pub(super) limits: Vec<Limit>,
    /// A shaded stretch of the x axis.
    pub(super) span: Option<(f64, f64)>,
}

pub(super) struct Line {
    pub(super) name: String,
    pub(super) points: Vec<(f64, f64)>,
}

#[derive(Clone, Serialize)]
pub(super) struct Dot {
    pub(super) x: f64,
    pub(super) y: f64,
    /// One or two characters, written inside the dot.
    pub(super) mark: String,
    pub(super) tooltip: String,
    pub(super) tone: Tone,
}

/// A dashed rule. What lies beyond an upright one is shaded.
#[derive(Clone, Serialize)]
pub(super) struct Limit {
    pub(super) upright: bool,
    pub(super) at: f64,
    pub(super) label: String,
}

#[derive(Serialize)]
struct Area {
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

/// A chart in the units of its view box.
#[derive(Serialize)]
pub(super) struct Drawing {
    title: String,
    x_label: String,
    plot: Area,
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    /// Each line's name and path.
    lines: Vec<(String, String)>,
    /// Each dot, and where its badge is.
    dots: Vec<(Dot, (f64, f64))>,
    limits: Vec<Limit>,
    span: Option<(f64, f64)>,
}

impl Chart {
    pub(super) fn new(title: impl ToString, x_label: impl ToString, x: Unit, y: Unit) -> Self {
        let (title, x_label) = (title.to_string(), x_label.to_string());
        Self { title, x_label, x, y, lines: Vec::new(), dots: Vec::new(), limits: Vec::new(), span: None }
    }

    /// Adds a line through those of the points that are finite, if any are.
    pub(super) fn line(mut self, name: impl ToString, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points: Vec<_> = points.into_iter().filter(is_known).collect();
        if !points.is_empty() {
            self.lines.push(Line { name: name.to_string(), points });
        }
        self
    }

    /// None if there is nothing to show.
    pub(super) fn draw(mut self) -> Option<Drawing> {
        self.dots.retain(|dot| is_known(&(dot.x, dot.y)));
        let dots = self.dots.iter().map(|dot| (dot.x, dot.y));
        let points = self.lines.iter().flat_map(|line| line.points.iter().copied()).chain(dots);
        points.clone().next()?;
        let limits =
            |upright| self.limits.iter().filter(move |limit| limit.upright == upright).map(|limit| limit.at);
        let across = Scale::new(self.x, points.clone().map(|(x, _)| x).chain(limits(true)));
        let up = Scale::new(self.y, points.map(|(_, y)| y).chain(limits(false)));
        let tenths = |value: f64| (value * 10.0).round() / 10.0;
        let x = |value| tenths(PLOT.left + across.place(value) * (PLOT.right - PLOT.left));
        let y = |value| tenths(PLOT.bottom - up.place(value) * (PLOT.bottom - PLOT.top));
        let place =
            |limit: Limit| Limit { at: if limit.upright { x(limit.at) } else { y(limit.at) }, ..limit };
        Some(Drawing {
            title: self.title,
            x_label: self.x_label,
            plot: PLOT,
            x_ticks: across.ticks().map(|(tick, label)| (x(tick), label)).collect(),
            y_ticks: up.ticks().map(|(tick, label)| (y(tick), label)).collect(),
            lines: self.lines.into_iter().map(|line| (line.name, path(&line.points, x, y))).collect(),
            dots: with_badges(self.dots.into_iter().map(|dot| Dot { x: x(dot.x), y: y(dot.y), ..dot })),
            limits: self.limits.into_iter().map(place).collect(),
            span: self.span.map(|(start, end)| (x(start), x(end))),
        })
    }
}

fn is_known((x, y): &(f64, f64)) -> bool {
    x.is_finite() && y.is_finite()
}

/// A badge that would hide an earlier one moves aside, and the template points from it to its dot.
fn with_badges(dots: impl Iterator<Item = Dot>) -> Vec<(Dot, (f64, f64))> {
    let mut placed: Vec<(Dot, (f64, f64))> = Vec::new();
    for dot in dots {
        let is_free =
            |&(x, y): &(f64, f64)| placed.iter().all(|(_, at)| (at.0 - x).hypot(at.1 - y) >= BADGE_SPACING);
        let mut places = BADGE_OFFSETS.iter().map(|(right, down)| (dot.x + right, dot.y + down));
        let badge = places.find(is_free).unwrap_or((dot.x, dot.y));
        placed.push((dot, badge));
    }
    placed
}

/// Thinning keeps the highest point of each stretch, so that no peak is lost.
fn path(points: &[(f64, f64)], x: impl Fn(f64) -> f64, y: impl Fn(f64) -> f64) -> String {
    let stretches = points.chunks(points.len().div_ceil(MAX_LINE_POINTS));
    let peaks = stretches.filter_map(|stretch| stretch.iter().max_by(|a, b| a.1.total_cmp(&b.1)));
    let corners: Vec<_> = peaks.map(|&(across, up)| format!("{} {}", x(across), y(up))).collect();
    // A last step of no length makes a lone point visible.
    format!("M{}h0", corners.join("L"))
}
