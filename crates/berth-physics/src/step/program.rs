//! The step cost as serQ text.

use super::code::{Code, Number};
use super::formula::total;
use super::{StepCost, Terms};

/// The step cost for a program, in seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct StepProgram {
    /// Lines for a `device` block: each function below its comment.
    pub functions: Vec<String>,
    /// The argument of `forward`, over those functions and `batch.…`.
    pub forward: String,
}

/// A device function's parameter, and what `forward` passes for it.
type Argument = (&'static str, &'static str);
const PREFILLED: Argument = ("prompt_tokens", "batch.prefilled");
const DECODING: Argument = ("decodes", "batch.decoding");
const PAIRS: Argument = ("pairs", "batch.attention");
const KV_PREFILL: Argument = ("context", "batch.kv_prefill");
const KV_DECODE: Argument = ("context", "batch.kv_decode");

#[derive(Default)]
struct Device(Vec<String>);

impl Device {
    /// Declares a term as a function and returns its call. A term that is always zero is left out.
    fn term<const N: usize>(
        &mut self,
        name: &str,
        comment: &str,
        arguments: [Argument; N],
        body: impl FnOnce([Code; N]) -> Code,
    ) -> Code {
        let body = body(arguments.map(|(parameter, _)| Code::name(parameter)));
        if body == Code::Constant(0.0) {
            return body;
        }
        let (parameters, passed): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        self.0.push(format!("// {comment}"));
        self.0.push(format!("{name} ({}) = {};", parameters.join(", "), body.text()));
        Code::Factor(format!("{name}({})", passed.join(", ")))
    }
}

impl StepCost {
    pub fn program(&self) -> StepProgram {
        let mut device = Device::default();
        let both = [PREFILLED, DECODING];
        let terms = Terms {
            // A constant needs no function: it is written with the weights, which every step reads too.
            kernels: 0.0.into(),
            weights: device.term(
                "weights_s",
                "The kernels' fixed time, then reading the weights and any experts that the tokens touch.",
                both,
                |[n, b]| Code::from(self.kernels_s) + self.weights(self.tokens(n, b)),
            ),
            compute: device.term("compute_s", "Matrix products.", both, |[n, b]| self.compute(n, b)),
            activations: device.term("activations_s", "Moving hidden states through memory.", both, |[n, b]| {
                self.activations(n, b)
            }),
            collectives: device.term("collectives_s", "Latency and traffic between chips.", both, |[n, b]| {
                self.collectives(n, b)
            }),
            attention: device.term(
                "attention_s",
                "Attention of prompt tokens: arithmetic on pairs of query and key, and one read of the context.",
                [PREFILLED, PAIRS, KV_PREFILL],
                |[n, pairs, context]| self.attention(n, pairs, context),
            ),
            kv: device.term("kv_read_s", "Reading the decodes' context.", [DECODING, KV_DECODE], |[b, context]| {
                self.kv(b, context)
            }),
            launch: device.term(
                "launch_s",
                "A step with a prompt takes at least as long as the host needs to launch its kernels.",
                [PREFILLED],
                |[n]| self.launch(n),
            ),
            host: device.term("host_s", "Scheduling and sampling.", [DECODING], |[b]| self.host(b)),
        };
        StepProgram { functions: device.0, forward: total(terms).times(self.slowdown).text() }
    }

    /// [`StepCost::front_end_s`] as an expression of the attribute named `prompt`.
    pub fn front_end_program(&self, prompt: &str) -> String {
        self.front_end(Code::name(prompt)).text()
    }
}
