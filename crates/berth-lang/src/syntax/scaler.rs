//! `scaler FAMILY { … }`.

use super::ast::{Expr, Name, Scaler};
use super::cursor::Parser;
use crate::error::{Result, refuse};

const CLAUSES: [&str; 16] = [
    "signal",
    "pools",
    "target",
    "tolerance",
    "least",
    "initial",
    "period",
    "delay",
    "startup",
    "up_window",
    "up_members",
    "up_percent",
    "down_window",
    "down_members",
    "down_percent",
    "limit_period",
];

impl<'a> Parser<'a> {
    pub fn scaler(&mut self) -> Result<Scaler<'a>> {
        let family = self.name()?;
        let (mut pools, mut signal, mut stated) = (Vec::new(), None, Vec::new());
        let mut settings: Vec<(Name<'a>, Expr<'a>)> = Vec::new();
        self.braced(|parser| {
            let word = parser.one_of(&CLAUSES)?;
            if stated.contains(&word.text) {
                refuse!(word.at, "the scaler has `{word}` twice");
            }
            stated.push(word.text);
            match word.text {
                "signal" => signal = Some((parser.name()?, parser.parenthesised()?)),
                "pools" => pools = parser.list(Self::path)?,
                _ => settings.push((word, parser.expr()?)),
            }
            parser.expect(";")
        })?;
        let Some(signal) = signal else {
            refuse!(family.at, "the scaler has no `signal`"; "add one, as in `signal k (queue({family}[k]));`");
        };
        Ok(Scaler { family: family.into(), pools, signal, settings })
    }
}
