mod client;
mod estimates;
mod queueing;

use berth_catalog::Model;
use berth_placement::Workload;

fn workload(model: &str) -> Workload {
    Workload::new(Model::find(model).unwrap())
}
