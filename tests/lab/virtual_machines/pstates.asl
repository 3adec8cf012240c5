// Three P-states for the guest's one processor, so that acpi-cpufreq binds. Port 0xB3 is a scratch register.
DefinitionBlock ("", "SSDT", 2, "LAB", "PSTATES", 1)
{
    External (\_SB.CPUS.C000, ProcessorObj)
    Scope (\_SB.CPUS.C000)
    {
        Name (_PPC, 0)
        Name (_PCT, Package () {
            ResourceTemplate () { Register (SystemIO, 8, 0, 0xB3) },
            ResourceTemplate () { Register (SystemIO, 8, 0, 0xB3) }
        })
        // MHz, mW, two latencies, the value to write and the value to read back
        Name (_PSS, Package () {
            Package () { 3200, 95000, 10, 10, 0, 0 },
            Package () { 2400, 65000, 10, 10, 1, 1 },
            Package () { 1000, 25000, 10, 10, 2, 2 }
        })
    }
}
