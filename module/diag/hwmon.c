// SPDX-License-Identifier: GPL-2.0
/* The drive's temperature sensors, under the names that monitors know from the in-tree driver. */
#include <linux/hwmon.h>
#include <linux/unaligned.h>
#include <linux/units.h>

#include "ctrl/ctrl.h"
#include "diag/diag.h"

/* Channel 0 is the composite temperature, and the others are the drive's sensors 1 to 8. */
#define COMPOSITE	0
#define NR_CHANNELS	9
#define EACH_HAS	(HWMON_T_LABEL | HWMON_T_INPUT | HWMON_T_MIN | HWMON_T_MAX)

/* 0 for a sensor that the drive lacks. */
static u16 kelvin_of(const struct nvme_smart_log *log, int channel)
{
	return get_unaligned_le16(channel == COMPOSITE ? (const void *)log->temperature :
							 &log->temp_sensor[channel - 1]);
}

static u32 threshold_of(u32 attr, int channel)
{
	return channel << NVME_TEMP_THRESH_SELECT_SHIFT |
	       (attr == hwmon_temp_min ? NVME_TEMP_THRESH_TYPE_UNDER : 0);
}

static int read_value(struct device *dev, enum hwmon_sensor_types type, u32 attr, int channel,
		      long *value)
{
	struct ngpoll_ctrl *ctrl = dev_get_drvdata(dev);
	u32 kelvin = le16_to_cpu(ctrl->id->cctemp);
	struct nvme_smart_log log = {};
	int ret = 0;

	if (attr == hwmon_temp_min || attr == hwmon_temp_max) {
		ret = ngpoll_health_threshold(ctrl, false, threshold_of(attr, channel), &kelvin);
	} else if (attr != hwmon_temp_crit) {
		ret = ngpoll_health_log(ctrl, &log);
		kelvin = kelvin_of(&log, channel);
	}
	if (attr == hwmon_temp_alarm)
		*value = !!(log.critical_warning & NVME_SMART_CRIT_TEMPERATURE);
	else
		*value = kelvin_to_millicelsius(kelvin & NVME_TEMP_THRESH_MASK);
	return ret;
}

static int write_threshold(struct device *dev, enum hwmon_sensor_types type, u32 attr, int channel,
			   long value)
{
	u32 kelvin = millicelsius_to_kelvin(clamp(value, kelvin_to_millicelsius(0),
						  kelvin_to_millicelsius(NVME_TEMP_THRESH_MASK)));

	return ngpoll_health_threshold(dev_get_drvdata(dev), true,
				       threshold_of(attr, channel) | kelvin, NULL);
}

static int read_label(struct device *dev, enum hwmon_sensor_types type, u32 attr, int channel,
		      const char **label)
{
	static const char labels[NR_CHANNELS][sizeof("Composite")] = {
		"Composite", "Sensor 1", "Sensor 2", "Sensor 3", "Sensor 4", "Sensor 5", "Sensor 6",
		"Sensor 7", "Sensor 8",
	};

	*label = labels[channel];
	return 0;
}

static umode_t mode_of(const void *data, enum hwmon_sensor_types type, u32 attr, int channel)
{
	const struct ngpoll_ctrl *ctrl = data;

	if (!test_bit(channel, &ctrl->sensors.present))
		return 0;
	if (attr == hwmon_temp_crit)
		return ctrl->id->cctemp ? 0444 : 0;
	if (attr != hwmon_temp_min && attr != hwmon_temp_max)
		return 0444;
	if (channel == COMPOSITE ? !ctrl->id->wctemp : ngpoll_has_quirk(ctrl, NO_SENSOR_LIMITS))
		return 0;
	return ngpoll_has_quirk(ctrl, FIXED_LIMITS) ? 0444 : 0644;
}

static const struct hwmon_channel_info temperatures = {
	.type = hwmon_temp,
	.config = (const u32[NR_CHANNELS + 1]) {
		[COMPOSITE] = EACH_HAS | HWMON_T_CRIT | HWMON_T_ALARM,
		[COMPOSITE + 1 ... NR_CHANNELS - 1] = EACH_HAS,
	},
};

static const struct hwmon_chip_info chip = {
	.info = (const struct hwmon_channel_info * const []) { &temperatures, NULL },
	.ops = &(const struct hwmon_ops) {
		.is_visible = mode_of,
		.read = read_value,
		.read_string = read_label,
		.write = write_threshold,
	},
};

/* The drive works without its sensors, so a failure is only logged. */
void ngpoll_hwmon_add(struct ngpoll_ctrl *ctrl)
{
	struct nvme_smart_log log;
	struct device *hwmon;
	int ret, channel;

	if (!IS_REACHABLE(CONFIG_HWMON))
		return;
	ret = ngpoll_health_log(ctrl, &log);
	for (channel = 0; !ret && channel < NR_CHANNELS; channel++)
		if (channel == COMPOSITE || kelvin_of(&log, channel))
			__set_bit(channel, &ctrl->sensors.present);
	hwmon = ret ? ERR_PTR(ret) :
		      hwmon_device_register_with_info(&ctrl->dev, "nvme", ctrl, &chip, NULL);
	if (IS_ERR(hwmon))
		dev_notice(&ctrl->dev, "its temperature is not shown (%pe)\n", hwmon);
	else
		ctrl->sensors.hwmon = hwmon;
}

void ngpoll_hwmon_del(struct ngpoll_ctrl *ctrl)
{
	if (IS_REACHABLE(CONFIG_HWMON) && ctrl->sensors.hwmon)
		hwmon_device_unregister(ctrl->sensors.hwmon);
}
