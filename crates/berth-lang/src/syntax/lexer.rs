//! Text to tokens.

use crate::error::{Result, refuse};
use crate::program::Position;

const SYMBOLS: [&str; 27] = [
    "<=", ">=", "==", "!=", "&&", "||", "{", "}", "(", ")", "[", "]", ",", ";", ":", ".", "?", "=", "~", "+",
    "-", "*", "/", "^", "<", ">", "!",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    Number,
    /// Its text includes the quotes.
    String,
    Symbol,
    /// The argument of a definition, by its place among those parsed so far.
    Argument(u32),
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub at: Position,
}

/// The tokens of a text, the last being [`Kind::End`].
pub(super) fn tokens(source: &str) -> Result<Vec<Token<'_>>> {
    tokens_from(source, Position { line: 1, column: 1, in_workload: false })
}

pub(super) fn tokens_from(source: &str, mut at: Position) -> Result<Vec<Token<'_>>> {
    let mut rest = source.trim_start_matches('\u{feff}');
    let mut tokens = Vec::with_capacity(source.len() / 4);
    while !rest.is_empty() {
        let (kind, length) = next(rest, at)?;
        let (text, after) = rest.split_at(length);
        tokens.extend(kind.map(|kind| Token { kind, text, at }));
        for character in text.chars() {
            at.column += 1;
            if character == '\n' {
                at = Position { line: at.line + 1, column: 1, ..at };
            }
        }
        rest = after;
    }
    tokens.push(Token { kind: Kind::End, text: "", at });
    Ok(tokens)
}

/// The kind and byte length of what `text` begins with; no kind for space and comments.
fn next(text: &str, at: Position) -> Result<(Option<Kind>, usize)> {
    let run = |test: fn(char) -> bool| text.find(|character| !test(character)).unwrap_or(text.len());
    let mut characters = text.chars();
    Ok(match (characters.next().unwrap_or(' '), characters.next()) {
        (first, _) if first.is_whitespace() => (None, run(char::is_whitespace)),
        (first, _) if first.is_alphabetic() || first == '_' => (Some(Kind::Name), run(is_name_character)),
        ('0'..='9', _) | ('.', Some('0'..='9')) => (Some(Kind::Number), number_length(text.as_bytes())),
        ('/', Some('/')) => (None, run(|character| !matches!(character, '\n' | '\r'))),
        ('/', Some('*')) => match text[2..].find("*/") {
            Some(length) => (None, length + 4),
            None => refuse!(at, "this comment is never closed"; "end it with `*/`"),
        },
        ('"', _) => match text[1..].find('"') {
            Some(length) => (Some(Kind::String), length + 2),
            None => refuse!(at, "this string is never closed"; "end it with `\"`"),
        },
        (first, _) => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => (Some(Kind::Symbol), symbol.len()),
            None => refuse!(at, "unexpected character `{}`", first.escape_debug(); "{}", advice(first)),
        },
    })
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn number_length(text: &[u8]) -> usize {
    let skip =
        |from: usize, test: fn(&u8) -> bool| from + text[from..].iter().take_while(|b| test(b)).count();
    let digit_or_gap = |byte: &u8| byte.is_ascii_digit() || *byte == b'_';
    let mut end = skip(0, digit_or_gap);
    if text.get(end) == Some(&b'.') {
        end = skip(end + 1, digit_or_gap);
    }
    match text[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => skip(end + 1, u8::is_ascii_digit),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => skip(end + 2, u8::is_ascii_digit),
        _ => end,
    }
}

fn advice(character: char) -> &'static str {
    match character {
        '%' => "the remainder of `a` by `b` is `a - floor(a, b)`",
        '#' => "a comment begins with `//`",
        '&' | '|' => "the logical operators are `&&` and `||`",
        '\'' | '“' | '”' | '‘' | '’' => "a string stands between plain double quotes",
        '−' | '–' => "the minus sign is the plain `-`",
        _ => "a program is made of names, numbers, strings and `{}()[],;:.?=~+-*/^<>!&|`",
    }
}
