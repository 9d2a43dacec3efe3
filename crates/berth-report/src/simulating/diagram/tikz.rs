//! Shapes as a TikZ picture.

use super::layout::{Figure, INK, Mark, Shape};

/// At this scale a character of 8 pt typewriter type, 4.25 pt wide, fills the layout's cell.
const POINTS_PER_PIXEL: f64 = 0.59;

pub(super) fn write(figure: &Figure) -> String {
    let shapes: String = figure.shapes.iter().map(|shape| command(shape) + ";\n").collect();
    format!(
        "% Needs \\usepackage{{tikz}}.
\\begin{{tikzpicture}}[x={POINTS_PER_PIXEL}pt, y=-{POINTS_PER_PIXEL}pt, >=latex, inner sep=0pt,
  font=\\fontsize{{8}}{{9}}\\ttfamily\\frenchspacing]
{shapes}\\end{{tikzpicture}}
"
    )
}

fn colour(hex: &str) -> String {
    let [_, red, green, blue] = u32::from_str_radix(hex, 16).unwrap_or_default().to_be_bytes();
    format!("{{rgb,255:red,{red};green,{green};blue,{blue}}}")
}

fn command(Shape { x, y, mark }: &Shape) -> String {
    match mark {
        Mark::Box { width, height, role, is_frame } => {
            let ((fill, stroke), dashes) = (role.colours(), if *is_frame { ", dashed" } else { "" });
            let style =
                format!("fill={}, draw={}, rounded corners=3pt{dashes}", colour(fill), colour(stroke));
            format!("\\path[{style}] ({x:.1},{y:.1}) rectangle ++({width:.1},{height:.1})")
        }
        Mark::Text { text, is_bold } => {
            // The standard typewriter font has no bold, so the lines under a title are greyed instead.
            let shade = if *is_bold { "" } else { ", text=black!70" };
            format!("\\node[anchor=base west{shade}] at ({x:.1},{y:.1}) {{{}}}", escaped(text))
        }
        Mark::Line { through, has_arrow } => {
            let points: Vec<_> =
                through.iter().map(|(dx, dy)| format!("({:.1},{:.1})", x + dx, y + dy)).collect();
            format!(
                "\\draw[draw={}{}] {}",
                colour(INK),
                if *has_arrow { ", ->" } else { "" },
                points.join(" -- ")
            )
        }
    }
}

/// A typewriter font has every ASCII character at its own code.
fn escaped(text: &str) -> String {
    let spell = |character: char| match character {
        ' ' => "~".to_owned(),
        '\\' | '{' | '}' | '$' | '&' | '#' | '^' | '_' | '%' | '~' => {
            format!("\\char{}{{}}", u32::from(character))
        }
        _ => character.to_string(),
    };
    text.chars().map(spell).collect()
}
