//! tosavk-vhost: gives one virtual machine a GPU.

use std::process::ExitCode;

fn main() -> ExitCode {
    match tosavk_vhost::server::serve(&argh::from_env()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tosavk-vhost: error: {error}");
            ExitCode::FAILURE
        }
    }
}
