//! Figures from the cost model, for trying the commands without a server.

use berth_fit::predict;
use berth_physics::Profile;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

use super::grid::Cell;
use crate::{Error, Subject};

/// The standard deviation of a latency's logarithm, as between runs on a quiet server.
const NOISE: f64 = 0.03;

/// TTFT and TPOT of the cell at this place in a run. The same seed gives the same noise.
pub(super) fn latencies_ms(
    subject: &Subject,
    profile: &Profile,
    cell: Cell,
    seed: u64,
    place: usize,
) -> Result<[f64; 2], Error> {
    let predicted = predict(&subject.burst(cell.batch, cell.prompt_tokens, cell.output_tokens), profile)?;
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(place as u64 + 1);
    Ok([predicted.ttft_ms, predicted.tpot_ms].map(|ms| {
        let noise: f64 = StandardNormal.sample(&mut random);
        ms.expect("the closed form gives both latencies") * (NOISE * noise).exp()
    }))
}
