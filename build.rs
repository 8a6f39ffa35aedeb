fn main() {
    napi_build::setup();
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // See `cpu_frequency` in the worker's v8.rs.
        println!("cargo:rustc-link-arg-bin=cell-worker=-Wl,--wrap=_ZN4absl13base_internal19NominalCPUFrequencyEv");
    }
}
