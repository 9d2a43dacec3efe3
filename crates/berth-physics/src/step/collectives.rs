//! Traffic between the chips of a replica.

use berth_catalog::{Link, Silicon};

use crate::{Constant, Constants, Settings};

/// The links that join one pipeline stage's ranks, and the stages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fabric {
    /// A stage's ranks in one node, and its nodes.
    local: f64,
    nodes: f64,
    over_pcie: bool,
    link_bytes_s: f64,
    node_link_bytes_s: f64,
    stages_span_nodes: bool,
}

/// The time of an exchange: `latency_s`, and `byte_s` for each byte of a rank's payload.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Exchange {
    pub latency_s: f64,
    pub byte_s: f64,
}

impl Fabric {
    pub(super) fn of(silicon: &Silicon, settings: &Settings) -> Self {
        let per_node = settings.chips().div_ceil(settings.nodes);
        let local = settings.tp.min(per_node);
        let (link, link_bytes_s) = silicon.link_for(local);
        Self {
            local: f64::from(local),
            nodes: f64::from(settings.tp.div_ceil(local)),
            over_pcie: link == Link::Pcie,
            link_bytes_s,
            node_link_bytes_s: settings.node_link_gb_s * 1e9,
            stages_span_nodes: settings.nodes > 1,
        }
    }

    /// One hop inside a node.
    fn link(&self, constants: &Constants) -> Exchange {
        let (latency, efficiency) = if self.over_pcie {
            (Constant::PcieCollectiveUs, Constant::PcieEfficiency)
        } else {
            (Constant::CollectiveUs, Constant::LinkEfficiency)
        };
        // A chip without a link has no neighbour in its node, so nothing is sent this way.
        let byte_s =
            if self.link_bytes_s > 0.0 { 1.0 / (self.link_bytes_s * constants[efficiency]) } else { 0.0 };
        Exchange { latency_s: constants[latency] * 1e-6, byte_s }
    }

    /// One hop between nodes.
    fn network(&self, constants: &Constants) -> Exchange {
        Exchange {
            latency_s: constants[Constant::NetworkUs] * 1e-6,
            byte_s: 1.0 / (self.node_link_bytes_s * constants[Constant::LinkEfficiency]),
        }
    }

    fn latency_s(&self, constants: &Constants) -> f64 {
        self.link(constants).latency_s * self.local.log2()
            + self.network(constants).latency_s * self.nodes.log2()
    }

    /// A ring sends 2 (n − 1) / n of the payload. Across nodes, each rank's own network card carries
    /// its slice of what the node has reduced.
    pub(super) fn all_reduce(&self, constants: &Constants) -> Exchange {
        let ring = |ranks: f64| 2.0 * (ranks - 1.0) / ranks;
        Exchange {
            latency_s: self.latency_s(constants),
            byte_s: ring(self.local) * self.link(constants).byte_s
                + ring(self.nodes) / self.local * self.network(constants).byte_s,
        }
    }

    /// Sends a token to each rank, and once to each other node, that holds one of its `experts`.
    pub(super) fn all_to_all(&self, constants: &Constants, experts: f64) -> Exchange {
        let others_reached = |places: f64| (places - 1.0) * (1.0 - (1.0 - 1.0 / places).powf(experts));
        let dispatch_us = if self.nodes > 1.0 { constants[Constant::NetworkDispatchUs] } else { 0.0 };
        Exchange {
            latency_s: self.latency_s(constants) + dispatch_us * 1e-6,
            byte_s: others_reached(self.local * self.nodes) * self.link(constants).byte_s
                + others_reached(self.nodes) * self.network(constants).byte_s,
        }
    }

    /// Passes hidden states to the next pipeline stage, each rank its slice.
    pub(super) fn hand_over(&self, constants: &Constants) -> Exchange {
        let hop = if self.stages_span_nodes { self.network(constants) } else { self.link(constants) };
        Exchange { byte_s: hop.byte_s / (self.local * self.nodes), ..hop }
    }
}
