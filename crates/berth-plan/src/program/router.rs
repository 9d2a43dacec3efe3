//! Writes the choice of a replica.

use super::cache::CacheTiers;
use super::text::Text;
use crate::features::Routing;

/// Under cache affinity, a whole cached prompt is worth waiting behind this many more requests.
const AFFINITY_REQUESTS: u32 = 8;

/// The router in front of one pool of replicas.
pub(super) struct Router<'a> {
    pub(super) routing: Routing,
    /// The pool's queue family in the program.
    pub(super) queue: &'a str,
    /// An expression for how many of the family's members, counted from the first, take requests.
    pub(super) ready: &'a str,
    pub(super) cache: &'a CacheTiers,
}

impl Router<'_> {
    /// Writes the statement that sets the attribute `member` to the chosen replica.
    pub(super) fn write_choice(&self, out: &mut Text, member: &str) {
        let Self { queue, ready, .. } = self;
        let load = format!("holders({queue}[{member}].seats) + queued({queue}[{member}].seats)");
        match self.routing {
            Routing::RoundRobin => {
                out.line("// Round robin.");
                out.line(format!("set {member} = serial - floor(serial, {ready});"));
            }
            Routing::CacheAffinity if self.cache.shares_prefixes() => {
                out.line(format!(
                    "// Cache affinity: a prompt that is wholly cached outweighs {AFFINITY_REQUESTS} requests of load."
                ));
                out.line(format!("choose {member} in {ready} by ({load}"));
                out.line(format!("  - {AFFINITY_REQUESTS} * matched({queue}[{member}].kv) / new);"));
            }
            Routing::LeastLoad | Routing::CacheAffinity => {
                out.line("// Least load.");
                out.line(format!("choose {member} in {ready} by ({load});"));
            }
        }
    }
}
