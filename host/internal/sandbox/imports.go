package sandbox

import (
	"context"
	"fmt"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"quarantine.example/quarantine/host/internal/sandbox/internal/meter"
)

const wasiModule = "wasi_snapshot_preview1"

// Value types, as in a meter.Signature.
const (
	i32 = "\x7f"
	i64 = "\x7e"
)

// hostCallCost is the fuel for leaving native code.
const hostCallCost = 16

func checkImports(imports []meter.Import) error {
	for _, imported := range imports {
		f, ok := wasiFunctions()[imported.Name]
		if !ok || imported.Module != wasiModule {
			return fmt.Errorf("it imports %+.40q from %+.40q, and only the functions of %s are offered",
				imported.Name, imported.Module, wasiModule)
		}
		want := meter.Signature{Params: f.params, Results: i32}
		if imported.Name == "proc_exit" {
			want.Results = ""
		}
		if imported.Signature != want {
			return fmt.Errorf("it imports WASI's %s with the wrong signature", imported.Name)
		}
	}
	return nil
}

// instantiateHost offers a module its checked imports, and no more.
func instantiateHost(r wazero.Runtime, imports []meter.Import) error {
	wasi := r.NewHostModuleBuilder(wasiModule)
	for _, imported := range imports {
		f := wasiFunctions()[imported.Name]
		export(wasi, imported, func(in *instance, stack []uint64) {
			in.charge(hostCallCost)
			result := f.call(in, stack)
			if imported.Results != "" {
				stack[0] = uint64(result)
			}
		})
	}
	fuel := r.NewHostModuleBuilder(meter.HostModule)
	export(fuel, meter.Import{Name: meter.Refuel}, func(in *instance, _ []uint64) { in.refuel() })
	for _, builder := range []wazero.HostModuleBuilder{wasi, fuel} {
		if _, err := builder.Instantiate(context.Background()); err != nil {
			return err
		}
	}
	return nil
}

func export(builder wazero.HostModuleBuilder, as meter.Import, f func(*instance, []uint64)) {
	call := func(ctx context.Context, stack []uint64) { f(ctx.Value(instanceKey{}).(*instance), stack) }
	builder.NewFunctionBuilder().
		WithGoFunction(api.GoFunc(call), []api.ValueType(as.Params), []api.ValueType(as.Results)).
		Export(as.Name)
}
