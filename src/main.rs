fn main() -> std::process::ExitCode {
    endpointslice_mirror::run()
}
