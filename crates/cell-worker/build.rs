//! Sets the linker's options for the worker.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // See `cpu_frequency` in v8.rs.
        println!("cargo:rustc-link-arg-bins=-Wl,--wrap=_ZN4absl13base_internal19NominalCPUFrequencyEv");
    }
}
