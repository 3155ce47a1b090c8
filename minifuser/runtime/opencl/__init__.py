"""All that knows an OpenCL driver: devices, building, launching, and arrays on a device."""
