"""Wasmtime, from PyPI, as the peer of `xirc`.

    compile MODULE OUT             compiles with Cranelift on one thread, and reports the `seconds` and the `kilobytes` that this adds
    run OUT DATA INPUT ARG...      runs that with the folder DATA as /data, and reports `run SECONDS s`
"""
import resource
import sys
import time

import wasmtime

config = wasmtime.Config()
config.parallel_compilation = False
config.wasm_exceptions = True
engine = wasmtime.Engine(config)

match sys.argv[1:]:
    case ["compile", source, out]:
        began, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        module = wasmtime.Module.from_file(engine, source)
        print(f"seconds {time.process_time() - began}")
        print(f"kilobytes {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak}")
        with open(out, "wb") as file:
            file.write(module.serialize())
    case ["run", compiled, data, stdin, *argv]:
        system = wasmtime.WasiConfig()
        system.argv, system.stdin_file = argv, stdin
        system.inherit_stdout()
        system.preopen_dir(data, "/data")
        store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
        store.set_wasi(system)
        linker.define_wasi()
        module = wasmtime.Module.deserialize_file(engine, compiled)
        began = time.perf_counter()
        try:
            linker.instantiate(store, module).exports(store)["_start"](store)
        except wasmtime.ExitTrap as ending:
            if ending.code:
                sys.exit(f"the program exited with status {ending.code}")
        print(f"run {time.perf_counter() - began} s", file=sys.stderr)
    case _:
        sys.exit(__doc__)
