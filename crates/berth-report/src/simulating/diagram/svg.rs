//! Shapes as a standalone SVG image.

use super::layout::{FONT_SIZE, Figure, INK, Mark, Shape};

pub(super) fn write(figure: &Figure) -> String {
    let (width, height) = (figure.right.ceil(), figure.height.ceil());
    let shapes: String = figure.shapes.iter().map(|shape| element(shape) + "\n").collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="{FONT_SIZE}" fill="#{INK}">
<title>The path of a session</title>
<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>
<rect width="100%" height="100%" fill="#FFFFFF"/>
{shapes}</svg>
"##
    )
}

fn element(Shape { x, y, mark }: &Shape) -> String {
    match mark {
        Mark::Box { width, height, role, is_frame } => {
            let ((fill, stroke), dashes) =
                (role.colours(), if *is_frame { r#" stroke-dasharray="5 3""# } else { "" });
            format!(
                r##"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="6" fill="#{fill}" stroke="#{stroke}"{dashes}/>"##
            )
        }
        Mark::Text { text, is_bold } => {
            let weight = if *is_bold { r#" font-weight="bold""# } else { "" };
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            format!(r#"<text x="{x:.1}" y="{y:.1}" xml:space="preserve"{weight}>{text}</text>"#)
        }
        Mark::Line { through, has_arrow } => {
            let points: Vec<_> =
                through.iter().map(|(dx, dy)| format!("{:.1},{:.1}", x + dx, y + dy)).collect();
            let arrow = if *has_arrow { r#" marker-end="url(#arrow)""# } else { "" };
            format!(r##"<polyline points="{}" fill="none" stroke="#{INK}"{arrow}/>"##, points.join(" "))
        }
    }
}
