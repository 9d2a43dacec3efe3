//! A program as a picture of a session's path: `outline` says what is drawn, `layout` where, and `svg` and
//! `tikz` write the shapes out.

mod captions;
mod layout;
mod outline;
mod svg;
mod tikz;

use std::str::FromStr;

use berth_lang::Program;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Svg,
    /// A `tikzpicture`, for a document that uses the package `tikz`.
    Tikz,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "svg" => Ok(Self::Svg),
            "tikz" => Ok(Self::Tikz),
            _ => Err(format!("unknown format {}; the formats are svg and tikz", berth_files::excerpt(name))),
        }
    }
}

pub fn diagram(program: &Program, format: Format) -> String {
    let figure = layout::figure(&outline::outline(program));
    match format {
        Format::Svg => svg::write(&figure),
        Format::Tikz => tikz::write(&figure),
    }
}
