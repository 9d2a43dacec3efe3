//! Cases made ready for a fit: sized once, with the ratio of the simulator to the closed form.

use berth_files::{Error, Result};
use berth_physics::{Constants, Profile};

use crate::case::FIGURES;
use crate::score::Ratios;
use crate::solve::Residual;
use crate::surrogate::closed_form;
use crate::{Case, Figures, Launched};

/// Simulates cases under a profile, in order; `None` for one that it cannot run.
pub type Simulator<'a> = &'a (dyn Fn(&[Case], &Profile) -> Vec<Option<Figures>> + Sync);

/// Errors below this share count as squares.
const KNEE: f64 = 0.05;
/// TTFT scatters about twice as much as TPOT. Throughput repeats TPOT, so it counts only without one.
const TTFT_WEIGHT: f64 = 0.4;
/// A p99 rests on a few requests, and mostly repeats what the mean says.
const P99_WEIGHT: f64 = 0.15;

#[derive(Clone)]
pub(crate) struct Row<'a> {
    pub case: &'a Case,
    pub launched: &'a Launched,
    /// Simulated over closed form, at the constants last simulated.
    correction: [f64; FIGURES],
}

/// The replicas of each case. Every case must be sound, runnable and measured.
pub(crate) fn launch_all(cases: &[Case], profile: &Profile) -> Result<Vec<Launched>> {
    if cases.is_empty() {
        return Err(Error::new("there are no measurements to fit"));
    }
    let replica = |case: &Case| {
        case.check()?;
        if case.measured.is_empty() {
            return Err(Error::new("nothing was measured").remedy("give ttft_ms, tpot_ms or output_tok_s"));
        }
        case.launched(profile).map_err(Error::new)
    };
    let about =
        |number: usize, case: &Case| format!("case {number} ({} on {})", case.model.name, case.silicon.key);
    (1..).zip(cases).map(|(number, case)| replica(case).map_err(|e| e.about(about(number, case)))).collect()
}

impl<'a> Row<'a> {
    pub(crate) fn all(cases: &'a [Case], launched: &'a [Launched]) -> Vec<Self> {
        cases
            .iter()
            .zip(launched)
            .map(|(case, launched)| Self { case, launched, correction: [1.0; FIGURES] })
            .collect()
    }

    fn closed_form(&self, constants: &Constants) -> [f64; FIGURES] {
        closed_form(self.case, self.launched, constants, 1.0)
    }

    /// By how many percent TPOT rises for each percent of the steps' time. Under an open loop slower
    /// steps also make batches larger, so this can be well above 1.
    pub(crate) fn sensitivity(&self, constants: &Constants) -> f64 {
        const SLOWDOWN: f64 = 1.15;
        const MOST: f64 = 4.0;
        let tpot_ms = |slowdown| closed_form(self.case, self.launched, constants, slowdown)[1];
        (tpot_ms(SLOWDOWN) / tpot_ms(1.0)).log(SLOWDOWN).clamp(1.0, MOST)
    }

    pub(crate) fn constants(&self, profile: &Profile) -> Constants {
        profile.constants(&self.case.silicon, self.case.layout.engine)
    }

    pub(crate) fn predicted(&self, constants: &Constants) -> Figures {
        let figures = self.closed_form(constants);
        Figures::from_each(std::array::from_fn(|i| Some(figures[i] * self.correction[i])))
    }

    pub(crate) fn ratios(&self, constants: &Constants) -> Ratios {
        Ratios::of(self.case.measured, self.predicted(constants))
    }

    /// The logarithms of measured over predicted: of TTFT, of TPOT or else throughput, and of the p99s.
    pub(crate) fn residuals(&self, constants: &Constants, weight: f64) -> [Residual; 4] {
        let ratios = self.ratios(constants);
        let [ttft, _, _, ttft_p99, tpot_p99] = ratios.0;
        [(ttft, TTFT_WEIGHT), (ratios.of_steps(), 1.0), (ttft_p99, P99_WEIGHT), (tpot_p99, P99_WEIGHT)].map(
            |(ratio, share)| Residual {
                error: ratio.map_or(0.0, f64::ln),
                weight: ratio.map_or(0.0, |_| weight * share),
                knee: KNEE,
            },
        )
    }
}

/// Makes the rows' predictions under `profile` equal the simulator's.
pub(crate) fn correct(rows: &mut [Row<'_>], profile: &Profile, simulator: Option<Simulator<'_>>) {
    let Some(simulate) = simulator else { return };
    let cases: Vec<Case> = rows.iter().map(|row| row.case.clone()).collect();
    for (row, simulated) in rows.iter_mut().zip(simulate(&cases, profile)) {
        let (simulated, closed) =
            (simulated.unwrap_or_default().each(), row.closed_form(&row.constants(profile)));
        row.correction =
            std::array::from_fn(|i| simulated[i].filter(|&x| x > 0.0).map_or(1.0, |x| x / closed[i]));
    }
}

/// The simulator's figures if there is one, else the closed form's.
pub(crate) fn predictions(
    rows: &[Row<'_>],
    profile: &Profile,
    simulator: Option<Simulator<'_>>,
) -> Vec<Figures> {
    let mut rows = rows.to_vec();
    correct(&mut rows, profile, simulator);
    rows.iter().map(|row| row.predicted(&row.constants(profile))).collect()
}
