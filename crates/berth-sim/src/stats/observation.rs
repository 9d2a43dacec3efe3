//! The samples of one observation, and their summary.

use crate::report::ObserveReport;

/// What a run keeps of each sample. Counts, means and `cv2` are the same under all three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    /// Its value, time, session and turn.
    #[default]
    Everything,
    /// Its value, which `p99` and `ci` need.
    Values,
    /// Nothing, so that memory stays flat; `p99`, `ci` and the gaps between tokens are NaN.
    Nothing,
}

/// Batch means: the number of batches, and Student's t at 95% for one degree of freedom fewer.
pub(super) const BATCHES: usize = 20;
const STUDENT_T: f64 = 2.093;

/// Half the width of the 95% interval around the mean of these batch means.
pub(super) fn half_interval(means: &[f64; BATCHES]) -> f64 {
    let mean = means.iter().sum::<f64>() / BATCHES as f64;
    let variance = means.iter().map(|m| (m - mean) * (m - mean)).sum::<f64>() / (BATCHES - 1) as f64;
    STUDENT_T * (variance / BATCHES as f64).sqrt()
}

#[derive(Default)]
pub(crate) struct Observation {
    keep: Keep,
    count: u64,
    /// Welford's running mean and sum of squared deviations.
    mean: f64,
    squares: f64,
    samples: Vec<f64>,
    times: Vec<f64>,
    sessions: Vec<u64>,
    turns: Vec<u32>,
}

impl Observation {
    pub(crate) fn new(keep: Keep) -> Self {
        Self { keep, ..Self::default() }
    }

    #[inline]
    pub(crate) fn add(&mut self, value: f64, time: f64, serial: u64, turn: f64) {
        self.count += 1;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as i64 as f64;
        self.squares += deviation * (value - self.mean);
        if self.keep != Keep::Nothing {
            self.samples.push(value);
        }
        if self.keep == Keep::Everything {
            self.times.push(time);
            self.sessions.push(serial);
            self.turns.push(turn as u32);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.samples[..])
            + self.times.len() * (size_of::<f64>() + size_of::<u64>() + size_of::<u32>())
    }

    fn ci(&self) -> f64 {
        let size = self.samples.len() / BATCHES;
        if self.keep == Keep::Nothing {
            f64::NAN
        } else if size < 2 {
            f64::INFINITY
        } else {
            half_interval(&std::array::from_fn(|i| {
                self.samples[i * size..][..size].iter().sum::<f64>() / size as f64
            }))
        }
    }

    /// Nearest rank. Only candidates for the top hundredth are copied, a few times their number at most.
    fn p99(&self) -> f64 {
        let count = self.samples.len();
        if count == 0 {
            return f64::NAN;
        }
        let from_top = count - (0.99 * count as f64).ceil() as usize;
        let select = |top: &mut Vec<f64>| {
            let floor = *top.select_nth_unstable_by(from_top, |a, b| b.total_cmp(a)).1;
            top.truncate(from_top + 1);
            floor
        };
        let (mut top, mut floor) = (Vec::new(), None);
        for &sample in &self.samples {
            if floor.is_none_or(|floor| sample.total_cmp(&floor).is_gt()) {
                top.push(sample);
                if top.len() > 4 * (from_top + 1) {
                    floor = Some(select(&mut top));
                }
            }
        }
        select(&mut top)
    }

    pub(crate) fn report(self, name: &str) -> ObserveReport {
        let variance = if self.count < 2 { f64::NAN } else { self.squares / (self.count - 1) as f64 };
        ObserveReport {
            name: name.to_owned(),
            count: self.count,
            mean: if self.count == 0 { f64::NAN } else { self.mean },
            ci: self.ci(),
            cv2: variance / (self.mean * self.mean),
            p99: self.p99(),
            samples: self.samples,
            times: self.times,
            sessions: self.sessions,
            turns: self.turns,
        }
    }
}
