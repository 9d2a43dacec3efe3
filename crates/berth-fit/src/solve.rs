//! Robust least squares within bounds: Levenberg and Marquardt's method on reweighted residuals.

const MOST_ROUNDS: usize = 60;
/// A round that lowers the cost by less than this share of it is the last.
const TOLERANCE: f64 = 3e-5;
const DIFFERENCE: f64 = 1e-5;
const MOST_DAMPING: f64 = 1e8;

/// An error whose cost is `weight` × (√(error² + knee²) − knee): a square near zero, then a line, so
/// that the fit follows the median and an outlier pulls no harder than any other row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residual {
    pub error: f64,
    pub weight: f64,
    pub knee: f64,
}

impl Residual {
    fn cost(&self) -> f64 {
        self.weight * (self.error.hypot(self.knee) - self.knee)
    }

    /// The weight of the square with the same slope here.
    fn stiffness(&self) -> f64 {
        self.weight / self.error.hypot(self.knee)
    }
}

type Matrix = Vec<Vec<f64>>;

/// Unknowns should be scaled so that a change of 1 is large. `residuals` must return as many for any point.
pub(crate) struct Problem<'a, F> {
    pub residuals: F,
    pub bounds: &'a [(f64, f64)],
}

impl<F: Fn(&[f64]) -> Vec<Residual>> Problem<'_, F> {
    pub(crate) fn cost(&self, point: &[f64]) -> f64 {
        (self.residuals)(point).iter().map(Residual::cost).sum()
    }

    pub(crate) fn minimise(&self, start: &[f64]) -> Vec<f64> {
        let mut point = self.clamped(start.iter().copied());
        let (mut cost, mut damping) = (self.cost(&point), 1e-2);
        for _ in 0..MOST_ROUNDS {
            let (mut curvature, mut slope) = self.normal_equations(&point);
            self.hold_at_bounds(&point, &mut curvature, &mut slope);
            let before = cost;
            while cost == before && damping < MOST_DAMPING {
                let step = solve(&curvature, damping, &slope);
                let trial = self.clamped(point.iter().zip(&step).map(|(x, step)| x - step));
                let trial_cost = self.cost(&trial);
                if trial_cost < cost {
                    (point, cost, damping) = (trial, trial_cost, damping / 5.0);
                } else {
                    damping *= 8.0;
                }
            }
            if before - cost <= TOLERANCE * before {
                break;
            }
        }
        point
    }

    /// Each unknown's variance at a minimum, with the others free to make up for it.
    pub(crate) fn variances(&self, point: &[f64]) -> Vec<f64> {
        let (curvature, _) = self.normal_equations(point);
        let unit = |i: usize| (0..point.len()).map(|j| f64::from(i == j)).collect::<Vec<_>>();
        (0..point.len()).map(|i| solve(&curvature, 0.0, &unit(i))[i]).collect()
    }

    fn clamped(&self, point: impl Iterator<Item = f64>) -> Vec<f64> {
        point.zip(self.bounds).map(|(x, &(min, max))| x.clamp(min, max)).collect()
    }

    /// JᵀWJ and JᵀWr, with J by forward differences.
    fn normal_equations(&self, point: &[f64]) -> (Matrix, Vec<f64>) {
        let here = (self.residuals)(point);
        let roots: Vec<f64> = here.iter().map(|residual| residual.stiffness().sqrt()).collect();
        let column = |i: usize| {
            let mut moved = point.to_vec();
            let step = if point[i] + DIFFERENCE > self.bounds[i].1 { -DIFFERENCE } else { DIFFERENCE };
            moved[i] += step;
            let pairs = (self.residuals)(&moved).into_iter().zip(&here).zip(&roots);
            pairs.map(|((there, here), root)| root * (there.error - here.error) / step).collect::<Vec<_>>()
        };
        let columns: Matrix = (0..point.len()).map(column).collect();
        let errors: Vec<f64> =
            here.iter().zip(&roots).map(|(residual, root)| root * residual.error).collect();
        let mut curvature = vec![vec![0.0; columns.len()]; columns.len()];
        for (i, j) in (0..columns.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            curvature[i][j] = dot(&columns[i], &columns[j]);
            curvature[j][i] = curvature[i][j];
        }
        (curvature, columns.iter().map(|column| dot(column, &errors)).collect())
    }

    /// An unknown that is pressed against a bound stays out of the step.
    fn hold_at_bounds(&self, point: &[f64], curvature: &mut Matrix, slope: &mut [f64]) {
        for (i, &(min, max)) in self.bounds.iter().enumerate() {
            if (point[i] <= min && slope[i] >= 0.0) || (point[i] >= max && slope[i] <= 0.0) {
                slope[i] = 0.0;
                curvature.iter_mut().for_each(|row| row[i] = 0.0);
                curvature[i].fill(0.0);
                curvature[i][i] = 1.0;
            }
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Solves (A + damping × diag A) x = b by Cholesky's factorisation.
fn solve(a: &Matrix, damping: f64, b: &[f64]) -> Vec<f64> {
    let n = b.len();
    let mut lower = vec![vec![0.0; n]; n];
    for i in 0..n {
        for j in 0..i {
            lower[i][j] = (a[i][j] - dot(&lower[i][..j], &lower[j][..j])) / lower[j][j];
        }
        lower[i][i] = (a[i][i] * (1.0 + damping) - dot(&lower[i][..i], &lower[i][..i])).max(1e-12).sqrt();
    }
    let mut x = b.to_vec();
    for i in 0..n {
        x[i] = (x[i] - dot(&lower[i][..i], &x[..i])) / lower[i][i];
    }
    for i in (0..n).rev() {
        x[i] = (x[i] - (i + 1..n).map(|j| lower[j][i] * x[j]).sum::<f64>()) / lower[i][i];
    }
    x
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line_through(points: &[(f64, f64)], bounds: &[(f64, f64)]) -> Vec<f64> {
        let residuals = |p: &[f64]| {
            let off = |&(x, y): &(f64, f64)| Residual { error: p[0] + p[1] * x - y, weight: 1.0, knee: 1e-3 };
            points.iter().map(off).collect()
        };
        Problem { residuals, bounds }.minimise(&[0.0, 0.0])
    }

    const POINTS: [(f64, f64); 6] =
        [(0.0, 1.0), (1.0, 3.0), (2.0, 50.0), (3.0, 7.0), (4.0, 9.0), (5.0, 11.0)];

    #[test]
    fn an_outlier_does_not_move_the_line() {
        let line = line_through(&POINTS, &[(-9.0, 9.0); 2]);
        assert!((line[0] - 1.0).abs() < 0.02 && (line[1] - 2.0).abs() < 0.02, "{line:?}");
    }

    #[test]
    fn an_unknown_stops_at_its_bound() {
        assert_eq!(line_through(&POINTS, &[(-9.0, 9.0), (0.0, 1.5)])[1], 1.5);
    }
}
