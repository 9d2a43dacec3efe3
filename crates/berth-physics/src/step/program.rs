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
type Argument<'a> = (&'static str, &'a Code);

#[derive(Default)]
struct Device(Vec<String>);

impl Device {
    /// Declares a term as a function and returns its call. A term that is always zero is left out.
    fn term<const N: usize>(
        &mut self,
        name: &str,
        comment: &str,
        arguments: [Argument<'_>; N],
        body: impl FnOnce([Code; N]) -> Code,
    ) -> Code {
        let body = body(arguments.map(|(parameter, _)| Code::name(parameter)));
        if body == Code::Constant(0.0) {
            return body;
        }
        let parameters = arguments.map(|(parameter, _)| parameter).join(", ");
        let passed = arguments.map(|(_, passed)| passed.text()).join(", ");
        self.0.push(format!("// {comment}"));
        self.0.push(format!("{name} ({parameters}) = {};", body.text()));
        Code::Factor(format!("{name}({passed})"))
    }
}

impl StepCost {
    pub fn program(&self) -> StepProgram {
        let mut device = Device::default();
        let prefilled = ("prompt_tokens", &Code::name("batch.prefilled"));
        let decodes = ("decodes", &Code::name("batch.decoding"));
        let pairs = ("pairs", &Code::name("batch.attention"));
        let on_busiest_rank = if self.ranks > 1.0 {
            let comment = "Prompt tokens on the busiest rank: one prompt's chunk, or an even share.";
            device
                .term("busiest_rank", comment, [prefilled, pairs], |[n, pairs]| self.rank_prefilled(n, pairs))
        } else {
            prefilled.1.clone()
        };
        let all = ("all_tokens", &self.tokens(prefilled.1.clone(), decodes.1.clone()));
        let own = ("rank_tokens", &self.rank_tokens(on_busiest_rank.clone(), decodes.1.clone()));
        let terms = Terms {
            // A constant needs no function: it is written with the weights, which every step reads too.
            kernels: 0.0.into(),
            weights: device.term(
                "weights_s",
                "The kernels' fixed time, then reading the weights and any experts that the tokens touch.",
                [all],
                |[all]| Code::from(self.kernels_s) + self.weights(all),
            ),
            compute: device.term("compute_s", "Matrix products.", [all, own, decodes], |[all, own, b]| {
                self.compute(all, own, b)
            }),
            overlap: device.term(
                "overlap_s",
                "The time saved by reading weights and computing at once.",
                [all, own, decodes],
                |[all, own, b]| self.overlap(all, own, b),
            ),
            activations: device.term(
                "activations_s",
                "Moving hidden states through memory.",
                [all, own],
                |[all, own]| self.activations(all, own),
            ),
            collectives: device.term("collectives_s", "Latency and traffic between chips.", [own], |[own]| {
                self.collectives(own)
            }),
            attention: device.term(
                "attention_s",
                "Attention of prompt tokens: arithmetic on pairs of query and key, and one read of the context.",
                [prefilled, ("rank_prompt_tokens", &on_busiest_rank), pairs, ("context", &Code::name("batch.kv_prefill"))],
                |[n, own, pairs, context]| self.attention(n, own, pairs, context),
            ),
            kv: device.term(
                "kv_read_s",
                "Reading the decodes' context.",
                [prefilled, decodes, ("context", &Code::name("batch.kv_decode"))],
                |[n, b, context]| self.kv(n, b, context),
            ),
            launch: device.term(
                "launch_s",
                "A step takes at least as long as the host needs to plan it and launch its kernels.",
                [prefilled, decodes],
                |[n, b]| self.launch(n, b),
            ),
            host: device.term("host_s", "Scheduling and sampling.", [decodes], |[b]| self.host(b)),
            draft: device.term("draft_s", "Drafting, one token after another.", [decodes], |[b]| self.draft(b)),
        };
        StepProgram { functions: device.0, forward: total(terms).times(self.slowdown).text() }
    }

    /// [`StepCost::intake_s`] as an expression of the attribute named `prompt`.
    pub fn intake_program(&self, prompt: &str) -> String {
        self.intake(Code::name(prompt)).text()
    }
}
