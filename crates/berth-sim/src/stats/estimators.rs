//! A stage's running estimates of its own load, which programs read to route and to price.

/// The weight of the newest completion.
const SMOOTHING: f64 = 0.01;
const HIGHEST_RHO: f64 = 0.99;

#[derive(Clone, Copy, Default)]
pub(crate) struct Estimators {
    service: Option<f64>,
    wait: Option<f64>,
    gap: Option<f64>,
    last_start: Option<f64>,
}

fn smooth(average: &mut Option<f64>, value: f64) {
    *average = Some(average.map_or(value, |old| (1.0 - SMOOTHING) * old + SMOOTHING * value));
}

impl Estimators {
    pub(crate) fn add(&mut self, started: f64, wait: f64, service: f64) {
        smooth(&mut self.service, service);
        smooth(&mut self.wait, wait);
        if let Some(last) = self.last_start.replace(started) {
            smooth(&mut self.gap, started - last);
        }
    }

    pub(crate) fn lambda(&self) -> f64 {
        self.gap.filter(|&gap| gap > 0.0).map_or(0.0, |gap| 1.0 / gap)
    }

    pub(crate) fn rho(&self) -> f64 {
        (self.lambda() * self.service.unwrap_or(0.0)).min(HIGHEST_RHO)
    }

    pub(crate) fn wait(&self) -> f64 {
        self.wait.unwrap_or(0.0)
    }

    /// The delay that lengthening a job from `a` by `d` causes to itself and to others in an M/G/1 queue.
    pub(crate) fn price(&self, a: f64, d: f64) -> f64 {
        let (lambda, idle, longer) = (self.lambda(), 1.0 - self.rho(), a + d);
        d + lambda * (longer * longer - a * a) / (2.0 * idle) + lambda * self.wait() * d / idle
    }
}
