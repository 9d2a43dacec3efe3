//! The autoscaler that a workload's options describe, or leave to the search.

use berth_files::parse_duration_s;
use berth_plan::PolicySearch;
use berth_plan::autoscale::policy::ScalingPolicy;
use berth_plan::autoscale::{parse_replica_range, parse_scale_on};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::options::Options;

impl Options {
    /// What `--autoscale`, `--scale-on` and `--cold-start` state.
    fn stated_policy(&self) -> Result<PolicySearch> {
        let range = self.one::<Value>("autoscale")?;
        let scale_on = self.one::<String>("scale_on")?.map(|text| parse_scale_on(&text)).transpose()?;
        Ok(PolicySearch {
            replicas: range.as_ref().and_then(Value::as_str).map(parse_replica_range).transpose()?,
            signal: scale_on.map(|(signal, _)| signal).unwrap_or_default(),
            threshold: scale_on.and_then(|(_, threshold)| threshold),
            cold_start_s: self
                .one::<String>("cold_start")?
                .map(|text| parse_duration_s(&text))
                .transpose()?,
        })
    }

    /// Whether there is an autoscaler, given whether a saved plan has one.
    fn autoscales(&self, is_planned: bool) -> Result<bool> {
        match self.one::<Value>("autoscale")? {
            Some(stated) => Ok(stated != false),
            None if !is_planned && (self.has("scale_on") || self.has("cold_start")) => Err(Error::Usage(
                "--scale-on and --cold-start describe an autoscaler; add --autoscale".into(),
            )),
            None => Ok(is_planned),
        }
    }

    pub(super) fn policy_search(&self) -> Result<Option<PolicySearch>> {
        self.autoscales(false)?.then(|| self.stated_policy()).transpose()
    }

    /// A saved plan's policy with what these options state. A number of replicas makes the fleet a fixed one.
    pub(super) fn policy_over(&self, planned: Option<ScalingPolicy>) -> Result<Option<ScalingPolicy>> {
        if !self.autoscales(planned.is_some() && !self.has("replicas"))? {
            return Ok(None);
        } else if self.has("replicas") {
            return Err(Error::Usage(
                "--autoscale decides the number of replicas; leave out --replicas".into(),
            ));
        }
        let stated = self.stated_policy()?;
        let Some(replicas) =
            stated.replicas.or(planned.map(|policy| policy.min_replicas..=policy.max_replicas))
        else {
            return Err(Error::Usage(
                "a replay needs a range, as in --autoscale 1..16; `berth plan --autoscale` finds one".into(),
            ));
        };
        let (signal, threshold) = match (stated.threshold, planned) {
            (Some(threshold), _) => (stated.signal, threshold),
            (None, Some(policy)) if !self.has("scale_on") || stated.signal == policy.signal => {
                (policy.signal, policy.threshold)
            }
            _ => {
                return Err(Error::Usage(
                    "a replay needs a threshold, as in --scale-on in-flight=24; `berth plan --autoscale` finds one"
                        .into(),
                ));
            }
        };
        Ok(Some(ScalingPolicy {
            min_replicas: *replicas.start(),
            max_replicas: *replicas.end(),
            signal,
            threshold,
            cold_start_s: stated.cold_start_s.or(planned.and_then(|policy| policy.cold_start_s)),
        }))
    }
}
