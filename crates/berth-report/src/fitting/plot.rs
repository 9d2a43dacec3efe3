//! Predicted against measured, on logarithmic axes.

use berth_fit::{Case, Figures};

use crate::text::significant;

/// A panel's square, and the room to its left and above it.
const SIDE: f64 = 250.0;
const LEFT: f64 = 66.0;
const TOP: f64 = 34.0;
const DENSE: &str = "#2563eb";
const EXPERTS: &str = "#ea580c";

type Figure = fn(&Figures) -> Option<f64>;
const PANELS: [(&str, Figure); 3] = [
    ("TPOT, ms", |figures| figures.tpot_ms),
    ("TTFT, ms", |figures| figures.ttft_ms),
    ("Output tokens a second", |figures| figures.output_tok_s),
];

/// An SVG with a panel for each figure. `predicted` has an entry for each case.
pub fn accuracy_plot(cases: &[Case], predicted: &[Figures]) -> String {
    let panel_at = |(place, (title, figure)): (usize, (&str, Figure))| {
        let dot = |(case, predicted): (&Case, &Figures)| {
            let colour = if case.model.experts.is_some() { EXPERTS } else { DENSE };
            Some((figure(&case.measured)?.log10(), figure(predicted)?.log10(), colour))
        };
        let dots: Vec<_> = cases.iter().zip(predicted).filter_map(dot).collect();
        let left = LEFT + place as f64 * (SIDE + LEFT);
        format!("<g transform=\"translate({left} {TOP})\">\n{}</g>\n", panel(title, &dots))
    };
    let panels: String = PANELS.into_iter().enumerate().map(panel_at).collect();
    let (width, height) = (3.0 * (SIDE + LEFT) + 24.0, TOP + SIDE + 68.0);
    let legend = height - 12.0;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="#334155">
<title>Predicted against measured</title>
<rect width="{width}" height="{height}" fill="#fff"/>
{panels}<text x="{LEFT}" y="{legend}"><tspan fill="{DENSE}">● dense</tspan><tspan dx="12" fill="{EXPERTS}">● mixture of experts</tspan><tspan dx="12">Each run is predicted by a fit that left out its deployment.</tspan></text>
</svg>
"##
    )
}

/// Dots are the logarithms of measured and predicted, and a colour.
fn panel(title: &str, dots: &[(f64, f64, &str)]) -> String {
    let values = || dots.iter().flat_map(|&(x, y, _)| [x, y]).filter(|value| value.is_finite());
    let low = values().reduce(f64::min).unwrap_or(0.0).floor();
    let high = values().reduce(f64::max).unwrap_or(0.0).ceil().max(low + 1.0);
    let along = |value: f64| (value - low) / (high - low) * SIDE;
    let middle = SIDE / 2.0;
    let mut lines = vec![
        format!(r#"<text y="-12" font-size="13" font-weight="bold">{title}</text>"#),
        format!(r#"<text x="{middle}" y="{}" text-anchor="middle">measured</text>"#, SIDE + 32.0),
        format!(
            r#"<text transform="translate(-44 {middle}) rotate(-90)" text-anchor="middle">predicted</text>"#
        ),
    ];
    for power in low as i32..=high as i32 {
        let label = if power < 4 { significant(10f64.powi(power), 1) } else { format!("1e{power}") };
        let (x, y) = (along(f64::from(power)), SIDE - along(f64::from(power)));
        lines.push(format!(r##"<path d="M{x:.0} 0V{SIDE}M0 {y:.0}H{SIDE}" stroke="#e2e8f0"/>"##));
        lines.push(format!(r#"<text x="{x:.0}" y="{}" text-anchor="middle">{label}</text>"#, SIDE + 15.0));
        lines.push(format!(r#"<text x="-6" y="{:.0}" text-anchor="end">{label}</text>"#, y + 4.0));
    }
    for colour in [DENSE, EXPERTS] {
        // A stroke of no length with round ends is a dot.
        let own = dots.iter().filter(|dot| dot.2 == colour && dot.1.is_finite());
        let path: String =
            own.map(|&(x, y, _)| format!("M{:.1} {:.1}h0", along(x), SIDE - along(y))).collect();
        lines.push(format!(
            r#"<path d="{path}" stroke="{colour}" stroke-width="3" stroke-linecap="round" opacity="0.6"/>"#
        ));
    }
    lines.push(format!(r##"<path d="M0 {SIDE}L{SIDE} 0" stroke="#0f172a" stroke-width="0.7"/>"##));
    lines.join("\n") + "\n"
}
