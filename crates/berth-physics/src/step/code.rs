//! Arithmetic that is either done or written down, so that the step's formula exists once.

use std::ops::{Add, Div, Mul, Sub};

/// Digits of a coefficient in a program.
const DIGITS: usize = 6;

pub(super) trait Number:
    Clone + From<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn exp(self) -> Self;

    fn times(self, coefficient: f64) -> Self {
        Self::from(coefficient) * self
    }
}

impl Number for f64 {
    fn min(self, other: Self) -> Self {
        self.min(other)
    }

    fn max(self, other: Self) -> Self {
        self.max(other)
    }

    fn exp(self) -> Self {
        self.exp()
    }
}

/// A serQ expression. Terms that are zero and factors that are one are left out.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Code {
    Constant(f64),
    /// A name, a call or a product: it needs no brackets as a factor.
    Factor(String),
    Sum(String),
}

impl Code {
    pub(super) fn name(name: &str) -> Self {
        Self::Factor(name.to_owned())
    }

    pub(super) fn text(&self) -> String {
        match self {
            Self::Constant(value) => {
                let rounded: f64 = format!("{value:.*e}", DIGITS - 1).parse().expect("a number parses");
                if (0.01..1e6).contains(&rounded.abs()) || rounded == 0.0 {
                    rounded.to_string()
                } else {
                    format!("{rounded:e}")
                }
            }
            Self::Factor(text) | Self::Sum(text) => text.clone(),
        }
    }

    fn bracketed(&self) -> String {
        if let Self::Sum(text) = self { format!("({text})") } else { self.text() }
    }
}

impl From<f64> for Code {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl Add for Code {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constant(0.0), only) | (only, Self::Constant(0.0)) => only,
            (left, right) => Self::Sum(format!("{} + {}", left.text(), right.bracketed())),
        }
    }
}

impl Sub for Code {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        if other == Self::Constant(0.0) {
            return self;
        }
        Self::Sum(format!("{} - {}", self.text(), other.bracketed()))
    }
}

impl Div for Code {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Self::Factor(format!("({} / ({}))", self.bracketed(), other.text()))
    }
}

impl Mul for Code {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constant(0.0), _) | (_, Self::Constant(0.0)) => Self::Constant(0.0),
            (Self::Constant(1.0), only) | (only, Self::Constant(1.0)) => only,
            (left, right) => Self::Factor(format!("{} * {}", left.bracketed(), right.bracketed())),
        }
    }
}

impl Number for Code {
    fn min(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constant(0.0), _) | (_, Self::Constant(0.0)) => Self::Constant(0.0),
            (Self::Constant(f64::INFINITY), only) | (only, Self::Constant(f64::INFINITY)) => only,
            (left, right) => Self::Factor(format!("min({}, {})", left.text(), right.text())),
        }
    }

    /// Every term of a step is at least zero.
    fn max(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constant(0.0), only) | (only, Self::Constant(0.0)) => only,
            (left, right) => Self::Factor(format!("max({}, {})", left.text(), right.text())),
        }
    }

    fn exp(self) -> Self {
        Self::Factor(format!("exp({})", self.text()))
    }
}
