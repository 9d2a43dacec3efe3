//! Summaries of a few numbers. Each is none where there are too few.

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then_some(sum / count)
}

/// The standard deviation of the values themselves.
pub(crate) fn deviation(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let centre = mean(values.clone())?;
    mean(values.map(|value| (value - centre).powi(2))).map(f64::sqrt)
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Points beyond this are thinned evenly, since every pair is looked at.
const MAX_LINE_POINTS: usize = 1000;

/// The slope of a line that stray points do not move (Theil 1950; Sen 1968, whose interval this is).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Line {
    pub slope: f64,
    /// 95% interval of the slope; none if the points are too few to give one.
    pub slope_interval: Option<[f64; 2]>,
}

impl Line {
    /// None unless the points have two different x.
    pub(crate) fn through(points: &[(f64, f64)]) -> Option<Self> {
        let step = points.len().div_ceil(MAX_LINE_POINTS).max(1);
        let points: Vec<_> = points.iter().copied().step_by(step).collect();
        let pairs = points.iter().flat_map(|a| points.iter().filter(|b| b.0 > a.0).map(move |b| (a, b)));
        let slopes = sorted(pairs.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)));
        let slope = median(slopes.iter().copied())?;

        // The variance of Kendall's S, less what ties in x take from it.
        let term = |count: usize| (count * (count - 1) * (2 * count + 5)) as f64 / 18.0;
        let xs = sorted(points.iter().map(|point| point.0));
        let variance = term(xs.len()) - xs.chunk_by(|a, b| a == b).map(|tie| term(tie.len())).sum::<f64>();
        let outside = (slopes.len() as f64 - 1.96 * variance.sqrt()) / 2.0;
        let rank = outside as usize;
        Some(Self {
            slope,
            slope_interval: (outside >= 0.0).then(|| [slopes[rank], slopes[slopes.len() - 1 - rank]]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stray_point_does_not_move_the_line() {
        let mut points: Vec<_> = (1..=9).map(|x| (f64::from(x), 5.0 + 2.0 * f64::from(x))).collect();
        points[7].1 = 900.0;
        let line = Line::through(&points).unwrap();
        assert_eq!((line.slope, line.slope_interval), (2.0, Some([2.0, 2.0])));
    }

    #[test]
    fn two_points_give_a_slope_without_an_interval_and_one_x_gives_nothing() {
        assert_eq!(Line::through(&[(1.0, 1.0), (2.0, 3.0)]).unwrap().slope_interval, None);
        assert_eq!(Line::through(&[(1.0, 1.0), (1.0, 3.0)]), None);
    }
}
