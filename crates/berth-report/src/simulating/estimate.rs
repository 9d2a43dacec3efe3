//! A statistic over independent runs.

/// Student's t at 97.5% for 1 to 5 degrees of freedom.
const STUDENT_T: [f64; 5] = [12.7062, 4.3027, 3.1824, 2.7764, 2.5706];
const NORMAL_QUANTILE: f64 = 1.959_964;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    pub mean: f64,
    /// Half the width of the mean's 95% interval; NaN below two runs.
    pub ci: f64,
    /// The runs in which the statistic is finite. The others are left out.
    pub runs: usize,
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        let (runs, count) = (values.len(), values.len() as f64);
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Self {
            mean,
            ci: if runs < 2 { f64::NAN } else { student_t(runs - 1) * (variance / count).sqrt() },
            runs,
        }
    }
}

/// Beyond the table, Fisher's expansion in powers of 1/ν, which is within 0.001 there.
fn student_t(freedom: usize) -> f64 {
    let (z, nu) = (NORMAL_QUANTILE, freedom as f64);
    STUDENT_T.get(freedom - 1).copied().unwrap_or_else(|| {
        z + (z.powi(3) + z) / (4.0 * nu)
            + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * nu.powi(2))
            + (3.0 * z.powi(7) + 19.0 * z.powi(5) + 17.0 * z.powi(3) - 15.0 * z) / (384.0 * nu.powi(3))
            + (79.0 * z.powi(9) + 776.0 * z.powi(7) + 1482.0 * z.powi(5) - 1920.0 * z.powi(3) - 945.0 * z)
                / (92160.0 * nu.powi(4))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_match_the_published_table() {
        for (freedom, published) in [(1, 12.706), (6, 2.447), (9, 2.262), (19, 2.093), (120, 1.980)] {
            assert!((student_t(freedom) - published).abs() < 1e-3, "{freedom}");
        }
    }

    #[test]
    fn a_run_without_the_statistic_is_left_out() {
        let estimate = Estimate::of([1.0, f64::NAN, 2.0, 3.0]);
        assert_eq!((estimate.mean, estimate.runs), (2.0, 3));
        assert!((estimate.ci - 4.303 / 3_f64.sqrt()).abs() < 1e-3);
    }
}
