// What a driver's compiler says of each pipeline, through VK_KHR_pipeline_executable_properties.
#pragma once

#include <map>
#include <string>

namespace tosavk::test {

// For Seams::wrap_loader. The device must have the extension, and one thread must make all pipelines.
void* CaptureStatistics(void* get_instance_proc_addr);

// Of the last pipeline that was made, by the driver's own names.
const std::map<std::string, uint64_t>& LastStatistics();

}  // namespace tosavk::test
